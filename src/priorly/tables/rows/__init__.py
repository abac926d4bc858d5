"""The executor for streams: the decisions applied to rows as they arrive."""
