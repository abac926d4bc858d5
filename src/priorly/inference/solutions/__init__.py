"""The ways to solve a model, and the choice among them."""
