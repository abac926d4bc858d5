"""What `infer` returns: beliefs, draws, predictions and checks."""
