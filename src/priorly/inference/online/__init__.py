"""Learning from rows as they arrive, in bounded memory."""
