"""Rankers trained on a search log, beside LightGBM's and XGBoost's, on queries that it lacks.

`table` needs xgboost. `verdicts` checks `learn`'s intervals against the truth, and on noise.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import lightgbm
import numpy as np
import polars as pl
from processes import header, row

import slatecast as sc
from slatecast.models.ranker.appeal import ID, Appeal, AppealSample
from slatecast.simulate import search
from slatecast.simulate.browsing import BEHAVIOURS
from slatecast.studies.runner import Runner

LOGS = {
    "releases": {},
    "softmax": {"logger": "softmax"},
    "fixed": {"logger": "fixed"},
    "unlogged": {"unlogged": True},
    "letor": {},
}
#: Every peer is tried with each: leaves, and the least share of the rows in one.
SHAPES = [(4, 0.01), (8, 0.01), (8, 0.04)]
ROUNDS = [20, 40, 80]
PEERS = ["classifier", "lambdarank", "position", "xgboost"]
#: Each has the settings that were tuned for raw clicks.
WEIGHTED = {
    "classifier, weight": "classifier",
    "lambdarank, weight": "lambdarank",
    "regressor, target": "classifier",
}
TUNING = 50_000


def world(users, number, requests, data, **more):
    """In turn each kind of log, and every second time with a production three times as biased."""
    log = [*LOGS][number % (len(LOGS) - (data is None))]
    seed = 100 * number + [*BEHAVIOURS].index(users)
    given = LOGS[log] | {"data": data if log == "letor" else None, "bias": 1 + 2 * (number % 2)}
    return log, search(requests, users=users, world_seed=seed, **given | more)


def fitted(name, made, log, shape, rounds):
    """A function from features and a number of rounds to scores."""
    x, y = log.select(made.features).to_numpy(), log["reward"].to_numpy()
    groups, (leaves, share) = log["request"].rle().struct.field("len").to_numpy(), shape
    if name == "xgboost":
        import xgboost

        settings = {"objective": "rank:ndcg", "lambdarank_unbiased": True, "eta": 0.15}
        settings |= {"lambdarank_pair_method": "topk", "lambdarank_num_pair_per_sample": 8}
        settings |= {"max_leaves": leaves, "grow_policy": "lossguide", "max_bin": 63, "nthread": 1}
        # Its least leaf is a sum of curvatures, which are about 0.02 a row.
        settings |= {"min_child_weight": 0.02 * share * len(y)}
        trees = xgboost.train(settings, xgboost.DMatrix(x, y, group=groups, nthread=1), rounds)
        return lambda x, n: trees.inplace_predict(x, iteration_range=(0, n))
    objective, more = "binary" if "classifier" in name else "lambdarank", {"group": groups}
    if name == "position":
        more["position"] = log["slot"].to_numpy() - 1
    elif name.endswith("weight"):
        more["weight"] = log["weight"].to_numpy()
    elif name.endswith("target"):
        objective, y = "l2", log["debiased_reward"].to_numpy()
    elif name == "true appeal":
        x = made.seen.candidates.select(made.features).to_numpy()
        objective, y, more = "l2", made.seen.appeal, {}
    settings = {"objective": objective, "num_leaves": leaves, "learning_rate": 0.15}
    settings |= {"min_data_in_leaf": int(share * len(y)), "max_bin": 63, "force_col_wise": True}
    settings |= {"num_threads": 1, "verbosity": -1}
    trees = lightgbm.train(settings, lightgbm.Dataset(x, y, **more), rounds)
    return lambda x, n: trees.predict(x, num_iteration=n, num_threads=1)


def with_features(made, log):
    return log.join(made.candidates, ["query", "item"], maintain_order="left")


def tuning(users, number, requests, data):
    made = world(users, number, requests, data, unseen=1_000)[1]
    log, x = with_features(made, made.log), made.unseen.candidates.select(made.features).to_numpy()
    return [
        {"name": name, "shape": at, "rounds": n, "value": np.log(made.unseen.value(scores(x, n)))}
        for name in (*PEERS, "true appeal")
        for at, shape in enumerate(SHAPES)
        for scores in [fitted(name, made, log, shape, ROUNDS[-1])]
        for n in ROUNDS
    ]


def trial(users, number, requests, data, tuned):
    kind, made = world(users, number, requests, data, unseen=1_000)
    options, unseen, rows = {"logger": made.logger, "features": made.features}, made.unseen, []

    def measure(name, train):
        start = time.process_time()
        scores = train()
        seconds = time.process_time() - start
        rows.append({"log": kind, "name": name, "value": unseen.value(scores), "seconds": seconds})

    def learned():
        return sc.train(made.log, made.candidates, **options)(unseen.candidates)

    def true_appeal(sample, _):
        known = dict(zip(made.seen.candidates["item"], made.seen.appeal, strict=True))
        appeal = sample.units[ID].replace_strict(known).to_numpy()
        return Appeal(appeal, appeal, np.ones(len(appeal)), np.zeros(len(appeal), bool))

    measure("learn", learned)
    with mock.patch.object(AppealSample, "appeal", true_appeal):
        measure("ideal", learned)
    log = with_features(made, sc.weights(made.log, candidates=made.candidates, **options))
    x = unseen.candidates.select(made.features).to_numpy()
    for name in (*PEERS, *WEIGHTED, "true appeal"):
        at, n = tuned[WEIGHTED.get(name, name)]
        measure(name, lambda name=name, at=at, n=n: fitted(name, made, log, SHAPES[at], n)(x, n))
    return rows


def mean(values):
    return f"{values.mean():.2f} ± {values.std() / len(values) ** 0.5:.2f}"


def table(given, runner, common):
    """Regret is the share of the ideal's value that is lost, in percent."""
    kinds = [*BEHAVIOURS]
    worlds = [{"users": kinds[n % len(kinds)], "number": TUNING + n} for n in range(given.tuning)]
    tried = runner.run(tuning, [each | common for each in worlds])
    tried = tried.group_by("name", "shape", "rounds").agg(pl.mean("value")).sort("value")
    tuned = {name: [shape, rounds] for name, shape, rounds, _ in tried.rows()}
    tuned = dict(sorted(tuned.items()))
    print({name: (*SHAPES[shape], rounds) for name, (shape, rounds) in tuned.items()}, flush=True)
    worlds = [{"users": users, "number": n} for n in range(given.worlds) for users in kinds]
    rows = runner.run(trial, [each | common for each in worlds], tuned=tuned)
    values = rows.pivot("name", index=["users", "number", "log"], values="value")
    names = ["learn", *PEERS, *WEIGHTED, "true appeal"]
    regrets = values.with_columns((pl.col(names) / pl.col("ideal") - 1) * -100)
    regrets = regrets.with_columns(all=pl.lit("all"), bias=1 + 2 * (pl.col("number") % 2))
    for by in ("users", "log", "bias", "all"):
        header(by, *names, "best peer − learn", *(f"raw − {name}" for name in WEIGHTED))
        for (label,), some in regrets.group_by(by, maintain_order=True):
            best = min((some[name] for name in PEERS), key=pl.Series.mean)
            gains = [best - some["learn"], *(some[raw] - some[of] for of, raw in WEIGHTED.items())]
            row(label, *(f"{some[name].mean():.2f}" for name in names), *map(mean, gains))
    header("CPU seconds", *names)
    row("median", *(f"{rows.filter(name=name)['seconds'].median():.2f}" for name in names))


def verdict(users, number, requests, data, is_noise, is_own):
    made = world(users, number, requests, data, unseen=1)[1]
    log, truth, rng = made.log, 0.0, np.random.default_rng(number)
    if is_noise:  # slots still differ, but items do not
        log = log.with_columns(reward=rng.random(log.height) < 0.3 * log["slot"].to_numpy() ** -0.7)
    own = lightgbm.LGBMRanker(n_estimators=30, n_jobs=1, verbosity=-1) if is_own else "auto"
    options = {"logger": made.logger, "features": made.features}
    learned = sc.learn(log, made.candidates, model=own, **options)
    found, decision = learned.result.estimates[0], learned.result.decision
    plain = found
    if not is_noise:
        model, ids = learned.model, log["request"].unique().sort()
        served = ids.gather(np.unique(model.fold_of(ids), return_index=True)[1])
        scores = (model(made.seen.candidates.with_columns(request=each)) for each in served)
        truth = np.mean([*map(made.seen.value, scores)]) - made.truth["production"]
        plain = sc.evaluate(log, "top(ranker_1)", candidates=made.candidates, **options).estimates[
            0
        ]
    return [
        {
            "winner": decision.winner is not None,
            "covers": bool(found.lift_low <= truth <= found.lift_high),
            "truth": 100 * truth / made.truth["production"],
            "error": 100 * (found.lift - truth) / made.truth["production"],
            "width": (found.lift_high - found.lift_low) / (plain.lift_high - plain.lift_low),
        }
    ]


def verdicts(given, runner, common):
    """Widths are beside that of `evaluate` for a ranker that owes nothing to the log."""
    kinds = [*BEHAVIOURS]
    trials = [
        {"users": kinds[n % len(kinds)], "number": n, "is_noise": noise, "is_own": own} | common
        for n in range(given.worlds)
        for noise in (False, True)
        for own in (False, True)
    ]
    header("Noise", "Own model", "Logs", "Winners", "Covered", "True lift, %", "Error, %", "Width")
    rows = runner.run(verdict, trials)
    for key, some in rows.group_by("is_noise", "is_own", maintain_order=True):
        counts = some.height, some["winner"].sum(), some["covers"].sum()
        row(
            *key, *counts, mean(some["truth"]), mean(some["error"]), f"{some['width'].median():.2f}"
        )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (table, verdicts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--worlds", type=int, default=20, help="of each behaviour, or verdicts")
    parser.add_argument("--tuning", type=int, default=10, help="worlds to tune the peers on")
    parser.add_argument("--requests", type=int, default=5_000)
    parser.add_argument("--data", help="a LETOR file, for a fifth of the worlds")
    parser.add_argument("--folder", type=Path, help="keeps finished trials, to resume from")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(given.folder or Path(folder), given.jobs)
        jobs[given.job](given, runner, {"requests": given.requests, "data": given.data})
