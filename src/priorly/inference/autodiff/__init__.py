"""Reverse-mode automatic differentiation: a tape of array instructions, and one compiled interpreter."""
