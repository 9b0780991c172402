"""Commands whose flags are the fields of a record of options."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, fields
from functools import partial
from typing import Annotated, Any, get_type_hints

from typer import Argument, Context, Option
from typer.core import TyperCommand

from slatecast.cli.config import Config
from slatecast.options import Flag, Options, Panel

_Parameter = inspect.Parameter
Seed = Annotated[int, Option(min=0, help="Seeds whatever is random.")]


class PlainFlags:
    """Typer would load pydantic even for flags that are absent or text: a sixth of a small job."""

    callback: Any

    def get_params(self, ctx: Any) -> Any:
        for flag in (flags := super().get_params(ctx)):  # type: ignore[misc]
            vars(flag)["process_value"] = partial(self._processed, flag)
        return flags

    def _processed(self, flag: Any, ctx: Any, value: Any) -> Any:
        if value is None and not flag.required:
            return None
        if value and (kind := get_type_hints(self.callback).get(flag.name)) in (str, list[str]):
            return kind(value)
        return type(flag).process_value(flag, ctx, value)


class PanelledCommand(PlainFlags, TyperCommand):
    """Its help has headings. Typer's own would load Rich, which takes longer than all the rest."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        panels: dict[str, list[tuple[str, str]]] = {panel.value: [] for panel in Panel}
        # What is required comes first.
        for flag in sorted(self.get_params(ctx), key=lambda flag: not flag.required):
            if line := flag.get_help_record(ctx):
                line = line[0].partition(" <")[0], line[1]  # less an argument's Python type
                heading = getattr(flag, "rich_help_panel", None) or Panel.OTHER.value
                panels.setdefault(heading, []).append(line)
        for heading, lines in panels.items():
            if lines:
                with formatter.section(heading):
                    formatter.write_dl(lines)


def command(record: type[Options]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command is called with the options that were given, as the library's keywords."""
    flags = record.flags()
    parameters = [_Parameter("typer_context", _Parameter.KEYWORD_ONLY, annotation=Context)]
    parameters += [
        _parameter(f.name, flags[f.name], f.default) for f in fields(record) if f.name in flags
    ]
    parameters += [_Parameter("config", _Parameter.KEYWORD_ONLY, default=None, annotation=Config)]

    def decorate(run: Callable[..., None]) -> Callable[..., None]:
        def called(typer_context: Context, config: object, **values: Any) -> None:
            given = {name: value for name, value in values.items() if value not in (None, False)}
            if given.get("reward") and given.get("slate_reward"):
                given.setdefault("decides", _first_reward(typer_context))
            run(**given)

        called.__name__, called.__doc__ = run.__name__, run.__doc__
        called.__annotations__ = {each.name: each.annotation for each in parameters}
        vars(called)["__signature__"] = inspect.Signature(parameters)
        return called

    return decorate


def _parameter(name: str, flag: Flag, default: object) -> _Parameter:
    """Values stay text, which the record checks. Its defaults apply to those left out."""
    words = len(flag.metavar.split())
    kind: Any = list[str] if flag.many else {0: bool, 1: str, 2: tuple[str, str]}[words]
    absent = _Parameter.empty if default is MISSING or flag.required else None if words else False
    annotation = Annotated[kind, _typer_flag(name, flag, default)]
    return _Parameter(name, _Parameter.KEYWORD_ONLY, default=absent, annotation=annotation)


def _typer_flag(name: str, flag: Flag, default: object) -> Any:
    spellings = flag.spellings(name)
    said: dict[str, Any] = {"metavar": flag.metavar or None, "rich_help_panel": flag.panel.value}
    if not spellings[0].startswith("-"):
        return Argument(help=flag.help, **said)
    text, bracket, rest = flag.help.partition(" [default")
    shown = f" [default: {default}]" if type(default) in (str, int, float) else bracket + rest
    return Option(*spellings, help=text + " Repeatable." * flag.many + shown, **said)


def _first_reward(context: Context) -> str:
    """Of --reward and --slate-reward, in the order of --config and then of the command line."""
    sources = {name: context.get_parameter_source(name) for name in context.params}
    typed = [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]
    names = (*(context.default_map or ()), *typed)
    return str(
        next(context.params[name][0] for name in names if name in ("reward", "slate_reward"))
    )
