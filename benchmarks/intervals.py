"""How often the intervals hold the truth, how wide they are, and how good the decisions are.

    python benchmarks/intervals.py [standard|decisions]

There are 20 items with z evenly spaced in [0, 1]. In each slot the logger is softmax(−a·z) and the
target softmax(b·z). Every truth is exact.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from estimators.bandits import cressieread
from scipy.optimize import brentq

import slatecast as sc

Z = np.linspace(0, 1, 20)


def softmax(logits):
    return np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()


@dataclass(frozen=True)
class World:
    a: float = 1
    b: float = 0.5
    requests: int = 2_000
    users: int = 2_000
    slots: int = 1
    #: "items", or "slate": one click, with the mean chance of its items.
    level: str = "items"
    #: Production's click rate, if it is to be rescaled.
    clicks: float | None = None

    @property
    def logger(self):
        return softmax(-self.a * Z)

    @property
    def target(self):
        return softmax(self.b * Z)

    @property
    def rate(self):
        rate = 0.1 + 0.3 * Z
        return rate * self.clicks / (self.logger @ rate) if self.clicks else rate

    def truth(self, policy):
        return policy @ self.rate * (self.slots if self.level == "items" else 1)

    def draw(self, rng):
        """Items and rewards by [request, slot], and each request's user."""
        user = np.arange(self.requests) % self.users
        items = rng.choice(len(self.rate), (self.requests, self.slots), p=self.logger)
        chance = self.rate[items] * 2.5 * rng.beta(0.4, 0.6, self.users)[user, None]
        if self.level == "slate":
            chance = chance.mean(axis=1, keepdims=True)
        return items, 1.0 * (rng.random(chance.shape) < chance), user

    def evaluate(self, drawn, policies, estimators="auto"):
        items, rewards, user = drawn
        request, slot = np.indices(items.shape)
        columns = {"request": request, "slot": slot, "user": user[request]}
        columns["reward" if self.level == "items" else "slate_reward"] = rewards + 0 * items
        columns["propensity"] = self.logger[items]
        columns |= {name: policy[items] for name, policy in policies.items()}
        log = pl.DataFrame({name: column.ravel() for name, column in columns.items()})
        return sc.evaluate(log, list(policies), propensities="independent", estimators=estimators)


MILD, HEAVY = World(), World(a=7, b=3)
SETTINGS = {
    "mild": MILD,
    "repeat": replace(MILD, users=100),
    "heavy": HEAVY,
    "both": replace(HEAVY, users=100),
}
SHAPES = {"1 item": {}, "8 items": {"slots": 8}, "8, slate reward": {"slots": 8, "level": "slate"}}
STANDARD = {
    f"{shape}, {name}{', 0.5%' * bool(clicks)}": replace(world, clicks=clicks, **changes)
    for clicks in (None, 0.005)
    for shape, changes in SHAPES.items()
    for name, world in SETTINGS.items()
}


@np.errstate(invalid="ignore")  # a log may have no weight at all
def normal_width(world, drawn, method):
    """Of the clustered normal interval around the same estimator, by its linearisation."""
    items, rewards, user = drawn
    w, r = world.target[items] / world.logger[items], rewards.sum(axis=1)
    slate, pi = w.prod(axis=1), (1 + (w - 1).sum(axis=1)) * r
    terms = {
        "snips": lambda: slate * (r - slate @ r / slate.sum()) / slate.mean(),
        "ips": lambda: slate * r,
        "slot-ips": lambda: (w * rewards).sum(axis=1),
        "slot-snips": lambda: (w * (rewards - (w * rewards).sum() / w.sum())).sum(1) / w.mean(),
        "slot-pi": lambda: (
            r + ((w / w.mean(0)) * (r[:, None] - r @ w / w.sum(0)) - r[:, None]).sum(1)
        ),
        "pi": lambda: pi,
        "pi-cv": lambda: pi - (w - 1) @ np.linalg.lstsq(w - w.mean(axis=0), pi)[0],
    }.get(method, lambda: r * np.nan)()
    sums = np.bincount(user, terms - terms.mean())
    return 2 * 1.96 * np.sqrt(sums @ sums) / len(r)


def cressie_read_width(world, drawn):
    """vw-estimators' interval on the slate's weight and reward, with its default options."""
    items, rewards, _ = drawn
    interval = cressieread.Interval(rmax=rewards.shape[1])
    chances = (p[items].prod(axis=1).tolist() for p in (world.logger, world.target))
    for logged, target, reward in zip(*chances, rewards.sum(axis=1).tolist(), strict=True):
        interval.add_example(logged, reward, target)
    low, high = interval.get()
    return high - low


def cover(worlds, estimators, repeats, seed):
    print(
        "| Setting | Estimator | Value | Lift | Width | × normal | × Cressie–Read | Unsupported |"
    )
    print("|---" * 8 + "|")
    for number, (name, world) in enumerate(worlds.items()):
        truth, rows = world.truth(world.target), []
        lift = truth - world.truth(world.logger)
        for repeat in range(repeats):
            drawn = world.draw(np.random.default_rng([seed, number, repeat]))
            result = world.evaluate(drawn, {"new": world.target}, estimators)
            # The peer is slow, and its mean width needs fewer repeats than a coverage does.
            compared = world.a > 5 and repeat % 5 == 0
            peer = cressie_read_width(world, drawn) if compared else np.nan
            for e in result.estimates:
                low, high, lift_low, lift_high = np.array(
                    [e.low, e.high, e.lift_low, e.lift_high], dtype=float
                )
                rows.append(
                    (
                        not (truth < low or truth > high),  # an end that is null is open
                        not (lift < lift_low or lift > lift_high),
                        high - low,
                        normal_width(world, drawn, e.method),
                        peer,
                        result.decision.verdicts["new"] == "unsupported",
                    )
                )
        for spec, table in zip(estimators, np.reshape(rows, (repeats, -1, 6)).transpose(1, 2, 0)):  # noqa: B905
            value, lifted, width, normal, peer, unsupported = table
            print(
                f"| {name} | {spec} | {value.mean():.1%} | {lifted.mean():.1%} "
                f"| {np.nanmean(width):.3g} | {ratio(width, normal)} | {ratio(width, peer)} "
                f"| {f'{unsupported.mean():.0%}' if spec == estimators[0] else ''} |",
                flush=True,
            )


def ratio(ours, theirs):
    """Of the mean widths, over the repeats that have both."""
    both = np.isfinite(ours + theirs)
    return f"{ours[both].mean() / theirs[both].mean():.2f}" if both.any() else ""


def twins(world, rng, count):
    """Policies as good as production: it is tilted in directions that leave its value alone."""
    basis = np.stack([np.ones_like(Z), world.rate], axis=1)
    tilts = rng.normal(size=(len(Z), count))
    root = np.sqrt(world.logger)[:, None]
    tilts -= basis @ np.linalg.lstsq(basis * root, tilts * root)[0]
    return list((world.logger[:, None] * (1 + 0.8 * tilts / np.abs(tilts).max(axis=0))).T)


def ahead(world, twin, errors, rng):
    """A policy whose lift is so many standard errors of `snips`, as found on one large log."""
    large = replace(world, requests=50 * world.requests, users=50 * world.users)
    items, rewards, user = large.draw(rng)
    r = rewards.sum(axis=1)

    def mixed(share):
        return (1 - share) * twin + share * softmax(2 * Z)

    def shortfall(share):
        w, value = (mixed(share) / world.logger)[items].prod(axis=1), world.truth(mixed(share))
        error = np.bincount(user, w * (r - value) - r).std() * np.sqrt(world.users) / world.requests
        return (value - world.truth(world.logger)) / error - errors

    return mixed(brentq(shortfall, 0, 1 if world.slots == 1 else 0.35, xtol=1e-4))


def decisions(repeats, seed):
    print("| Setting | A winner among 12 equals | One 4 errors ahead is named |")
    print("|---" * 3 + "|")
    names = ["1 item, mild", "1 item, repeat", "1 item, heavy", "1 item, mild, 0.5%"]
    worlds = {name: STANDARD[name] for name in names}
    worlds["8 items, mild, 8,000 requests"] = World(slots=8, requests=8_000, users=8_000)
    worlds["8 items, heavy"] = STANDARD["8 items, heavy"]
    for number, (name, world) in enumerate(worlds.items()):
        rng = np.random.default_rng([seed, number])
        equals = {f"p{i}": policy for i, policy in enumerate(twins(world, rng, 12))}
        if world.a > 5:  # half of each moves to the two ends, which makes its weights heavy
            top = (world.logger @ Z) * (Z == 1) + (1 - world.logger @ Z) * (Z == 0)
            equals = {key: (policy + top) / 2 for key, policy in equals.items()}
        winners = [world.evaluate(world.draw(rng), equals).decision.winner for _ in range(repeats)]
        power = ""
        if world.a < 5 and not world.clicks:
            best = ahead(world, equals["p0"], 4, rng)
            results = (world.evaluate(world.draw(rng), equals | {"p0": best}) for _ in winners)
            power = f"{np.mean([r.decision.winner == 'p0' for r in results]):.1%}"
        print(f"| {name} | {np.mean([w is not None for w in winners]):.1%} | {power} |", flush=True)


PARTS = {
    "standard": lambda repeats, seed: cover(STANDARD, ["auto"], repeats, seed),
    "decisions": decisions,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS, nargs="?", default="standard")
    parser.add_argument("--repeats", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    PARTS[arguments.part](arguments.repeats, arguments.seed)
