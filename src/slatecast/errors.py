"""The one error that users are meant to see, and the wording that its messages share.

Messages name options as flags. During a library call, `worded` respells them as its keywords.
So in a message, quote a flag's value if it is a plain word in the middle of a sentence.
"""

import difflib
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from slatecast.urls import redacted

_KEYWORDS: ContextVar[Mapping[str, str] | None] = ContextVar("keywords", default=None)
_MENTION = re.compile(
    r"""
    `[^`\n]*` | (?<!\w)'[^'\n]*'(?!\w)  # a whole command, or a user's text, stays as it is
    | (?<![\w-]) (?P<flag> --[a-z][a-z-]* )
      (?: [ ] (?P<value>  # the next word is the flag's value, and not prose, if it is
          (?: '[^'\n]*' | "[^"\n]*" )+  # quoted,
          | (?: none | unknown | estimated ) \b
          | (?= [a-z]* (?: [A-Z\d_=(] | ,\S ) ) \w (?: \S* [\w)] )?  # no plain word,
          | \w [\w-]* (?= [.,:;] | $ )  # or the end of its clause
      ) (?P<more> (?= [ ]-- ) )? )?
    """,
    re.VERBOSE | re.MULTILINE,
)


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


@contextmanager
def naming_options(keywords: Mapping[str, str]) -> Iterator[None]:
    """Within it, these flags go by these keywords. The outermost is the one that the user sees."""
    if _KEYWORDS.get() is not None:
        yield
        return
    token = _KEYWORDS.set(keywords)
    try:
        yield
    except InputError as error:
        error.args = (worded(str(error)),)
        raise
    finally:
        _KEYWORDS.reset(token)


def worded(message: str) -> str:
    """In a library call, `--logger unknown` becomes `logger="unknown"`."""
    keywords = _KEYWORDS.get() or {}

    def respelt(found: re.Match[str]) -> str:
        if (keyword := keywords.get(found["flag"])) is None:
            return found[0]
        if (value := found["value"]) is None:
            return f"`{keyword}=`"
        is_quoted = value[0] in "'\""
        if is_quoted or not value.isupper():  # COLUMN and FILE only stand for a value
            with suppress(ValueError):
                value = shlex.split(value)[0] if is_quoted else value
            value = repr(value) if '"' in value else f'"{value}"'
        return f"{keyword}={value}" + "," * (found["more"] is not None)

    return _MENTION.sub(respelt, message)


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
