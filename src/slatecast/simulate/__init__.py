"""Simulated worlds whose true policy values are known."""

from collections.abc import Callable

from slatecast.simulate.shop_world import shop
from slatecast.simulate.simulation import Simulation

WORLDS: dict[str, Callable[..., Simulation]] = {"shop": shop}

__all__ = ["WORLDS", "Simulation", "shop"]
