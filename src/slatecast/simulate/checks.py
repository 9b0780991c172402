"""Argument checks shared by the worlds."""

from slatecast.errors import InputError


def check_whole(name: str, value: int, least: int, most: int | None = None) -> None:
    whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {allowed}, not {value!r}.")


def check_draw(requests: int, seed: int, world_seed: int) -> None:
    check_whole("requests", requests, 1)
    check_whole("seed", seed, 0)
    check_whole("world_seed", world_seed, 0)
