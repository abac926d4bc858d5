"""The factors of the joint density, and their messages."""
