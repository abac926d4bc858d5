"""Files and frames of each kind, opened as a `Dataset`."""
