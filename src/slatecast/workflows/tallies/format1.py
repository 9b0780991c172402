"""A tally of format 1 as the plain data of format 2. No class of that release is needed."""

import json
import math
from typing import Any

from slatecast.codec import Pools
from slatecast.specs import Spec


def migrated(described: Any, pools: Pools) -> Any:
    old = _plain(described["tally"], _arrays(pools))
    models = _models(described["tally"][2]["fitted"][2], old["fitted"])
    return old | {
        "settings": _settings(old["settings"]),
        "models": models,
        "lineage": old["models_digest"] if models else "",
        "parts": [part | {"fingerprint": _fingerprint(part)} for part in old["parts"]],
    }


def _arrays(pools: Pools) -> dict[str, Any]:
    arrays, left = {}, dict(pools)
    for key, (kind, shape) in json.loads(pools["index"].tobytes()).items():
        size = math.prod(shape)
        arrays[key], left[kind] = left[kind][:size].reshape(shape), left[kind][size:]
    return arrays


def _plain(node: Any, arrays: dict[str, Any]) -> Any:
    """Each list in format 1 starts with a word that says what it is."""
    match node:
        case ["enum", _, member]:
            return member.lower()
        case ["array", key]:
            return arrays[key]
        case ["dict", *pairs]:
            return {_plain(key, arrays): _plain(each, arrays) for key, each in pairs}
        case ["object", "spec", fields]:
            return Spec(**{key: _plain(each, arrays) for key, each in fields.items()})
        case ["object", "lips network", fields]:
            return [_plain(each, arrays) for each in fields.values()]
        case ["object", _, fields]:
            return {key: _plain(each, arrays) for key, each in fields.items()}
        case [word, *items]:
            return (tuple if word == "tuple" else list)(_plain(each, arrays) for each in items)
    return node


def _models(tagged: Any, fitted: Any) -> dict[str, Any]:
    """A model's form is the name that its class went by. A number is the β that PAS-IF chose."""
    forms = {
        name: node[1] if isinstance(node, list) else "structured" if node is None else "choice"
        for name, node in tagged["models"][1:]
    }
    found = {name: (form, fitted["models"][name]) for name, form in forms.items()}
    found |= {"estimated logger": ("logger", fitted["logger"])} if fitted["logger"] else {}
    return {
        name: {"model": {"form": form, "version": 1, "data": data}, "profile": fitted["profile"]}
        for name, (form, data) in found.items()
        if form != "reward column"  # the user's own predictions
    }


def _settings(old: Any) -> Any:
    if offered := old["offered"]:
        keys = zip(("request", "slot", "item"), offered["keys"], strict=True)
        offered = offered | {"keys": dict(keys)}
    for policy in old["logger"], *old["policies"].values():
        if "full" in policy["gives"] and "independent" not in policy["gives"]:
            policy["gives"].append("plackett_luce")  # the only ranking that it knew in full
    moved = {"estimators": [*map(str, old["estimators"])], "seed": old["seed"]}
    return old | {"candidates": offered, "options": old["options"] | moved}


def _fingerprint(part: Any) -> Any:
    old = part["fingerprint"]
    return {"digest": old["digest"], "has_ids": old["has_ids"], "rewarded": old["sample"]}
