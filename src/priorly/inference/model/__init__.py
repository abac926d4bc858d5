"""A model matched to its data: observations, plates and names."""
