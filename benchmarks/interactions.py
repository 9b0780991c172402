"""`auto` with only a log, where items do and do not affect each other.

    python benchmarks/interactions.py [coverage|unchecked|alarms]

docs/intervals.md has the worlds and the results.
"""

import argparse

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import slatecast as sc

Z = np.linspace(0, 1, 6)


def alone(items):
    return 0.1 + 0.3 * Z[items]


def unrepeated(items):
    return alone(items) * ~np.tril(items[:, :, None] == items[:, None], -1).any(axis=2)


#: The chance of a click, by [request, slot], or by [request, 1] for a slate's.
MEANS = {
    "none": alone,
    "none, slate reward": lambda items: alone(items).mean(axis=1, keepdims=True),
    "repeats": unrepeated,
    "repeats, slate reward": lambda items: 2 * unrepeated(items).mean(axis=1, keepdims=True),
    "bundle": lambda items: (0.6 + 0.4 * Z[items]).prod(axis=1, keepdims=True),
}


def evaluate(rewards, logger, policies, meaning="independent"):
    request, slot = np.indices(logger.shape)
    columns = {"request": request, "slot": slot, "propensity": logger, **policies}
    columns["reward" if rewards.shape[1] > 1 else "slate_reward"] = rewards + 0 * logger
    log = pl.DataFrame({name: column.ravel() for name, column in columns.items()})
    return sc.evaluate(log, list(policies), propensities=meaning)


def warned(result):
    return any(warning.code == "items-interact" for warning in result.warnings)


def coverage(repeats, rng):
    print("| Interaction | b | Requests | True lift | Covered | Width | Warned | Winner |")
    print("|---" * 8 + "|")
    for name, mean in MEANS.items():
        for b, requests in ((2, 5_000), (4, 2_000), (4, 10_000)):
            policy, rows = softmax(b * Z), []
            slates = (rng.choice(6, (200_000, 8), p=p) for p in (policy, None))
            lift = np.subtract(*(mean(items).sum(axis=1).mean() for items in slates))
            for _ in range(repeats):
                items = rng.integers(6, size=(requests, 8))
                clicks, logger = rng.binomial(1, mean(items)), np.full(items.shape, 1 / 6)
                result = evaluate(clicks, logger, {"new": policy[items]})
                low, high = result.estimates[0].lift_low, result.estimates[0].lift_high
                won = result.decision.winner is not None
                rows.append((low <= lift <= high, high - low, warned(result), won))
            shown = "{:.0%} | {:.2f} | {:.0%} | {:.0%}".format(*np.mean(rows, axis=0))
            print(f"| {name} | {b} | {requests:,} | {lift:.3f} | {shown} |", flush=True)


def rivals(items):
    """They share one click a slate on average, so every policy is worth the same."""
    return alone(items) / alone(items).sum(axis=1, keepdims=True)


def unchecked(repeats, rng):
    """Four slots, where pairwise weights are unavailable, as in a ranking, or are not enough."""
    print("| Interaction | Propensities | b | Policies | True lift | Covered | `better` |")
    print("|---" * 7 + "|")
    worlds = [("rivals", rivals, "conditional", b, count) for b in (3, 5) for count in (1, 12)]
    worlds.append(("bundle", MEANS["bundle"], "independent", 5, 1))
    for name, mean, meaning, b, count in worlds:
        policy, rows = softmax(b * Z), []
        slates = np.indices((6,) * 4).reshape(4, -1).T
        lift = (policy[slates].prod(axis=1) - 6.0**-4) @ mean(slates).sum(axis=1)
        for _ in range(repeats):
            items = rng.integers(6, size=(5_000, 4))
            clicks, logger = rng.binomial(1, mean(items)), np.full(items.shape, 1 / 6)
            policies = {"new": policy[items]}
            for i in range(1, count):
                scores = b * Z * rng.uniform(-1, 1) + rng.normal(0, 0.5, 6)
                policies[f"p{i}"] = softmax(scores)[items]
            result = evaluate(clicks, logger, policies, meaning)
            found, verdict = result.estimates[0], result.decision.verdicts["new"]
            rows.append((found.lift_low <= lift <= found.lift_high, verdict == "better"))
        shown = "{:z.3f} | {:.0%} | {:.0%}".format(lift, *np.mean(rows, axis=0))
        print(f"| {name} | `{meaning}` | {b} | {count} | {shown} |", flush=True)


def independent(rng):
    """Each item's appeal, and chances whose ratios are lognormal and partly follow it."""
    appeal, policies = rng.normal(size=(4_000, 5)), {}
    for i in range(12):
        spread, follows = rng.uniform(0.5, 1.3), rng.uniform(-0.5, 1)
        normal = follows * appeal + (1 - follows**2) ** 0.5 * rng.normal(size=appeal.shape)
        policies[f"p{i}"] = 1e-5 * np.exp(spread * normal - spread**2 / 2)
    return appeal, np.full(appeal.shape, 1e-5), policies


def ranked(rng):
    """The same for 5 of 30 items, drawn in turn by a softmax of noisy scores."""
    appeal = rng.normal(size=(4_000, 30))
    logger = 0.6 * (appeal + rng.normal(size=appeal.shape))
    shown = np.argsort(-logger - rng.gumbel(size=appeal.shape))[:, :5]

    def conditional(scores):
        chances = np.take_along_axis(softmax(scores, axis=1), shown, axis=1)
        return chances / (1 - chances.cumsum(axis=1) + chances)

    parts = np.stack([logger, appeal, rng.normal(size=appeal.shape)], axis=2)
    mixes = rng.uniform([0.2, -0.3, 0], [1.2, 1, 0.6], (12, 3))
    policies = {f"p{i}": conditional(parts @ mix) for i, mix in enumerate(mixes)}
    return np.take_along_axis(appeal, shown, axis=1), conditional(logger), policies, "conditional"


def alarms(repeats, rng):
    rewards = {
        "Clicks": lambda mean: rng.binomial(1, mean),
        "Rare clicks": lambda mean: rng.binomial(1, mean / 10),
        "Normal": lambda mean: rng.normal(mean, 0.05),
        "Slate click": lambda mean: rng.binomial(1, 2 * mean.mean(axis=1, keepdims=True)),
    }
    print(f"| Slots | {' | '.join(rewards)} |\n" + "|---" * 5 + "|")
    for draw in (independent, ranked):
        counts = dict.fromkeys(rewards, 0)
        for _ in range(repeats):
            appeal, *chances = draw(rng)
            for name, reward in rewards.items():
                counts[name] += warned(evaluate(reward(expit(1.5 * appeal - 2) / 2), *chances))
        shares = " | ".join(f"{count / repeats:.1%}" for count in counts.values())
        print(f"| {draw.__name__} | {shares} |", flush=True)


PARTS = {"coverage": coverage, "unchecked": unchecked, "alarms": alarms}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS, nargs="?", default="coverage")
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    PARTS[arguments.part](arguments.repeats, np.random.default_rng(arguments.seed))
