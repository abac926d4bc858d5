"""Comparing groups: a belief about each one's mean, pooling between them, and which one to choose."""
