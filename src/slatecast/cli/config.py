"""`--config`: a command's flags, from a TOML file."""

from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from slatecast.errors import InputError, listed, nearest


def _load(context: Context, path: Path | None) -> Path | None:
    if path is None:
        return None
    import tomllib

    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"--config {str(path)!r} cannot be read: {error}.") from None
    flags = {max(flag.opts, key=len).lstrip("-"): flag for flag in context.command.params}
    del flags["config"]
    context.default_map = {}
    for key, value in given.items():
        if (flag := flags.get(key.replace("_", "-"))) is None:
            raise InputError(
                f"{path}: {key!r} is no option.{nearest(key, flags)}\n"
                f"The options are {listed(flags, len(flags))}."
            )
        many = flag.multiple or flag.nargs != 1
        if isinstance(value, dict) and many:
            value = [f"{name}={spec}" for name, spec in value.items()]
        if isinstance(value, list) and "," in (flag.metavar or "") and not many:
            value = ",".join(map(str, value))
        values: list[Any] = value if isinstance(value, list) else [value]
        if any(isinstance(each, dict | list) for each in values) or (len(values) != 1 and not many):
            raise InputError(
                f"{path}: {key!r} takes {'a list of values' if many else 'one value'}."
            )
        texts = list(map(str, values))
        context.default_map[str(flag.name)] = texts if many else texts[0]
    return path


Config = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        callback=_load,
        is_eager=True,
        help="A TOML file of these options. Those on the command line win.",
    ),
]
