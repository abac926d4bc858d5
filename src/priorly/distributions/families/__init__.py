"""The distributions themselves, by the values that they take."""
