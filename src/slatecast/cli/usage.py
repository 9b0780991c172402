"""What holds for every command: usage errors hide credentials, and a closed pipe is no failure."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from typer.core import TyperGroup

from slatecast.output import discard_output
from slatecast.urls import redacted


class Commands(TyperGroup):
    def make_context(self, *args: Any, **options: Any) -> Any:
        with _redacting():
            return super().make_context(*args, **options)

    def invoke(self, ctx: Any) -> Any:
        try:
            with _redacting():
                super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # commands print last, so their work is done
            discard_output()


@contextmanager
def _redacting() -> Iterator[None]:
    """Usage errors quote the command line."""
    try:
        yield
    except Exception as error:  # Typer does not export the class of usage errors
        if isinstance(message := getattr(error, "message", None), str):
            vars(error)["message"] = redacted(message)
        raise
