"""The untuned tracker: one structural model with spikes and jumps, learned from the series alone."""
