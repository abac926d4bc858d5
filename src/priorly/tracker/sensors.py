"""Several sensors of one key, which also predict one another."""

LARGEST_GROUP = 100  # columns


def group_size(columns: int) -> int:
    """Neighbouring columns form groups of about one size, so that many cost in proportion to their number."""
    return -(-columns // -(-columns // LARGEST_GROUP))
