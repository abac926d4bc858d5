"""The belief about each unknown."""
