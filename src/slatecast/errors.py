"""The one error that users are meant to see, and the wording that its messages share."""

import difflib
from collections.abc import Iterable

from slatecast.urls import redacted


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listed(names: Iterable[str], most: int = 20) -> str:
    shown = [repr(redacted(name)[:60]) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, if any is close."""
    close = difflib.get_close_matches(name.casefold(), list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
