"""The log density of a whole model, written onto a tape."""
