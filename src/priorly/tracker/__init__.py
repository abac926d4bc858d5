"""The tracker that needs no tuning."""
