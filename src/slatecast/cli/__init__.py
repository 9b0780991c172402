"""The command line: it parses, calls a workflow, and prints.

Commands import their workflows when they run, so that `--help` loads nothing heavy.
"""

import atexit
import ctypes
import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from slatecast import __version__
from slatecast.cli import commands
from slatecast.cli.console import say
from slatecast.cli.demo import demo
from slatecast.cli.flags import PanelledCommand
from slatecast.cli.learn import learn
from slatecast.cli.simulate import simulate
from slatecast.cli.study import study
from slatecast.cli.usage import Commands
from slatecast.errors import InputError

app = typer.Typer(
    cls=Commands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    demo,
    commands.evaluate,
    commands.position_bias,
    commands.plan,
    commands.merge,
    commands.report,
    commands.validate,
    commands.weights,
    learn,
    commands.score,
    simulate,
):
    app.command(cls=PanelledCommand)(command)
app.add_typer(study, name="study")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"slatecast {__version__}")
        raise typer.Exit


@app.callback()
def slatecast(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tell, from a recommender's log, how each candidate would do online."""


def _keep_compiled_code() -> None:
    """Compiling is much of a small job in JAX. JAX reads these when it is imported."""
    # `Path.home` would raise for a user who has none.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    nearest = cache if os.access(cache, os.F_OK) else cache.parent
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and os.access(nearest, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(cache / "slatecast/jax")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", "100000000")
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def main(args: list[str] | None = None) -> None:
    # The engine has threads of its own, and idle BLAS threads would spin against them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # With a heap for each thread, what one frees is of no use to the next: a third of a large
        # job's memory. This is glibc's M_ARENA_MAX.
        libc.mallopt(-8, 1)
    _keep_compiled_code()
    # Imports make many objects and no garbage. Searching them, then and at exit, is a tenth of
    # a small job.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(args, prog_name="slatecast")
    except InputError as error:
        say(*f"Error: {error}".split("\n"), aside=True)
        sys.exit(2)
