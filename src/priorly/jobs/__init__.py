"""Whole jobs, from a table to a result: a folder for each command, and the runner beside them."""
