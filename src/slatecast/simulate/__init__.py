"""Simulated worlds whose true policy values are known."""

from collections.abc import Callable

from slatecast.simulate.documents import Documents
from slatecast.simulate.playlist_world import playlists
from slatecast.simulate.search_world import search
from slatecast.simulate.shop_world import shop
from slatecast.simulate.simulation import Simulation
from slatecast.simulate.slate_world import slates

WORLDS: dict[str, Callable[..., Simulation]] = {
    "shop": shop,
    "slates": slates,
    "playlists": playlists,
    "search": search,
}

__all__ = ["WORLDS", "Documents", "Simulation", "playlists", "search", "shop", "slates"]
