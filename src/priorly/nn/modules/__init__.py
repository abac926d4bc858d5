"""Posteriors over the weights of any PyTorch module."""
