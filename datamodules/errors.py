"""The one error that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


def nearest(typed: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of `known` to a mistyped name, or lists them all."""
    names = sorted(known)
    by_lower = {name.lower(): name for name in names}
    close = get_close_matches(typed.lower(), by_lower, n=1)
    return f"Did you mean '{by_lower[close[0]]}'?" if close else f"Choose from: {', '.join(names)}."


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few of `items`, and how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
