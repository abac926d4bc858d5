"""The forward-only model of `watch`."""
