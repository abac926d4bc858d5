"""How people write numbers, times and column names: one cell at a time, in plain Python."""
