"""One module per command, each defining a function of its own name. Heavy imports go inside it."""
