"""Networks for tables, which choose their own size, prior and noise."""
