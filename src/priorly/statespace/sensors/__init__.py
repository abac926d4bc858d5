"""Named sensors with their own times and noise, and readings that arrive out of order."""
