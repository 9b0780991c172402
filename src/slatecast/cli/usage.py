"""Messages on the command line: they name flags, and hide a URL's credentials."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from typer.core import TyperGroup

from slatecast.cli.flags import PlainFlags
from slatecast.errors import naming_options
from slatecast.urls import redacted


class Commands(PlainFlags, TyperGroup):
    def make_context(self, *args: Any, **options: Any) -> Any:
        with _redacting():
            return super().make_context(*args, **options)

    def invoke(self, ctx: Any) -> Any:
        with _redacting(), naming_options({}):
            return super().invoke(ctx)


@contextmanager
def _redacting() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Typer does not export the class of usage errors
        if isinstance(message := getattr(error, "message", None), str):
            vars(error)["message"] = redacted(message)
        raise
