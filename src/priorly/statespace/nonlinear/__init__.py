"""The extended, unscented and particle filters, around functions that users write."""
