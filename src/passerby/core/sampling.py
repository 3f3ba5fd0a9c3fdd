"""A bounded sample of a sequence."""

from collections.abc import Sized


def evenly(items: Sized, most: int) -> slice:
    """Selects at most that many of the items, at equal steps."""
    return slice(None, None, -(-len(items) // most))
