"""Recognising URLs, and hiding the credentials in them."""

import re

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


def is_url(path: object) -> bool:
    """Whether it is text that starts with a scheme, such as `s3://`. A `Path` never is."""
    scheme = _SCHEME.match(path) if isinstance(path, str) else None
    return scheme is not None and scheme[0].endswith("://")


def as_url(name: str) -> str | None:
    """The URL that a name is, or was before it went through `Path`."""
    scheme = _SCHEME.match(name)
    return f"{scheme[1]}://{name[scheme.end() :].lstrip('/')}" if scheme else None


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
