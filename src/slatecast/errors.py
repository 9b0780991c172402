"""The one error that users are meant to see, and the wording that its messages share."""

import difflib
import re
from collections.abc import Iterable

#: `Path` leaves one slash of a URL's two.
_SCHEME = re.compile(r"(?<![a-z])([a-z][a-z\d+.-]{1,15})://?", re.IGNORECASE)
_LOGIN = re.compile(
    r"""[^/\s:]*:\S*(?=@)  # user:password, which may hold / and @
    | [^/\s:]*:(?![\s/]|\d+\b)(?:(?!:/)[^@\n])*@?\S*(?=@)  # or spaces, but is no port
    | [^/\s]+(?=@)  # a token""",
    re.VERBOSE,
)
#: Azure writes container@account.
_CONTAINER = re.compile(r"(?:abfss?|wasbs?|az|azure|adl)://?[\w$-]+@(?![^/\s]*@)", re.IGNORECASE)
#: In a store's path, a `?` with no `key=` after it is a glob. Clients escape both marks.
_QUERY = r"""\S*?(?:\?{}|%3[Ff](?=[\w.-]+(?:=|%3[Dd])))([^\s"]*[^\s"'.,:;)>])"""
_WEB_QUERY, _STORE_QUERY = (re.compile(_QUERY.format(key)) for key in ("", r"(?=[\w.-]+=)"))
#: A store's errors repeat a signed path without its scheme.
_SIGNED = re.compile(r"""\?(?=[^\s?]*(?:sig|signature)=)[^\s"]*[^\s"'.,:;)>]""", re.IGNORECASE)


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(redacted(message))


def redacted(text: str) -> str:
    """The text, with `***` for the user, password and query of each URL in it."""
    start = 0
    while scheme := _SCHEME.search(text, start):
        start = scheme.end()
        login = None if _CONTAINER.match(text, scheme.start()) else _LOGIN.match(text, start)
        query = (_WEB_QUERY if "http" in scheme[1].lower() else _STORE_QUERY).match(text, start)
        spans = [found.span(group) for found, group in ((query, 1), (login, 0)) if found]
        if login and query and query.start(1) <= login.end():
            # Either the password has a ? or the query has an @, so none of it is safe.
            spans = [(start, max(query.end(), login.end()))]
        for first, end in spans:
            text = f"{text[:first]}***{text[end:]}"
    return _SIGNED.sub("?***", text)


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
