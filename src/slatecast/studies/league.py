"""The league: every estimator on the same logs, from worlds of many families."""

import time
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

import slatecast as sc
from slatecast.estimators.registry import ESTIMATORS
from slatecast.simulate.league.set_aside import SET_ASIDE
from slatecast.simulate.league.tuning import TUNING
from slatecast.simulate.league.world import LeagueLog, World
from slatecast.simulate.simulation import PRODUCTION
from slatecast.studies import league_tables
from slatecast.studies.league_tables import LOGGED
from slatecast.studies.runner import Row, Runner

SETS = {"tuning": TUNING, "set-aside": SET_ASIDE}
FAMILIES = TUNING | SET_ASIDE
#: By the name that `--estimators` takes.
SPECS = {name: name for name in ESTIMATORS} | {"mips": "mips(slots=2)", "mlp": "dm(model=mlp)"}
#: They train a network, or fit again the model of `dm` or of `click-dr`.
_SLOW = {"mlp", "lips", "lips-dr", "dr", "pi-dr", "cascade-dr", "interpol"}
#: For a ranking they invert a matrix for each request, which takes minutes a log.
_INVERTING = {"pi", "pi-cv", "pi-dr"}


def study(
    runner: Runner, families: Sequence[str], names: Sequence[str], worlds: range, slow_worlds: int
) -> dict[str, pl.DataFrame]:
    """One log from each world. The slow estimators run on the first `slow_worlds` of them."""
    trials = [
        {"family": family, "world": world, "estimator": spec}
        for place, world in enumerate(worlds)
        for family in families
        for name, spec in {LOGGED: LOGGED, **{name: SPECS[name] for name in names}}.items()
        if place < slow_worlds or name not in _SLOW
    ]
    sets = {family: name for name, members in SETS.items() for family in members}
    rows = runner.run(trial, trials).with_columns(set=pl.col("family").replace(sets))
    return league_tables.tables(rows)


@lru_cache(maxsize=1)
def _log(family: str, world: int) -> LeagueLog:
    return World(FAMILIES[family], world).log()


def trial(family: str, world: int, estimator: str) -> list[Row]:
    """A row for each candidate, or one that says why the estimator did not run."""
    drawn, design = _log(family, world), FAMILIES[family]
    if estimator in _INVERTING and design.ranking and design.candidates and design.slots[1] > 1:
        return [{"refusal": "It takes too long on rankings."}]
    start = time.process_time()
    try:
        spec = "snips" if estimator == LOGGED else estimator
        result = sc.evaluate(
            drawn.log, drawn.policies, estimators=spec, seed=world, **drawn.options
        )
    except sc.InputError as error:
        return [{"refusal": str(error).splitlines()[0]}]
    shared: Row = {
        "production": drawn.truth[PRODUCTION],
        "cpu_seconds": time.process_time() - start,
    }
    rows = [
        {name: getattr(each, name) for name in ("policy", "method", *league_tables.FIGURES)}
        | {"verdict": result.decision.verdicts[each.policy], "truth": drawn.truth[each.policy]}
        for each in result.estimates
    ]
    if estimator == LOGGED:  # it takes every candidate to be worth what production earned
        shared |= vars(result.logged) | {"lift_low": 0.0, "lift_high": 0.0}
        shared |= {"method": LOGGED, "verdict": "unclear"}
    return [row | shared | {"refusal": None} for row in rows]
