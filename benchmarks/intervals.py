"""How often the intervals hold the truth, how wide they are, and how good the decisions are.

    python benchmarks/intervals.py [standard|stress|estimators|decisions|caps|playlist-caps]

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
from slatecast.simulate import playlists

Z = np.linspace(0, 1, 20)
RATES = {"rising": 0.1 + 0.3 * Z, "falling": 0.4 - 0.3 * Z, "top": 0.05 + 0.35 * (Z > 0.85)}
RATES |= {"low": 0.02 - 0.01 * Z, "steep": 0.01 + 0.39 * (Z > 0.85)}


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
    rates: str = "rising"
    #: Production's click rate, if it is to be rescaled.
    clicks: float | None = None
    #: "click", "normal" (the chance plus noise, plus 3) or "lognormal" (a click times a price).
    reward: str = "click"
    #: Whether the users' numbers of requests follow Zipf's law.
    zipf: bool = False
    #: The target's share of a 21st item, which the logger shows once in 100,000 and half click.
    hidden: float = 0
    #: In how many slots the target differs from the logger, if not in all.
    changed: int | None = None

    @property
    def logger(self):
        return self._with_hidden(softmax(-self.a * Z), 1e-5)

    @property
    def target(self):
        return self._with_hidden(softmax(self.b * Z), self.hidden)

    def _with_hidden(self, policy, share):
        return np.append(policy * (1 - share), share) if self.hidden else policy

    @property
    def rate(self):
        rate = np.append(RATES[self.rates], [0.5] * bool(self.hidden))
        return rate * self.clicks / (self.logger @ rate) if self.clicks else rate

    def truth(self, policy):
        share = (self.changed or self.slots) / self.slots
        mean = (share * policy + (1 - share) * self.logger) @ self.rate + 3 * (
            self.reward == "normal"
        )
        return mean * (self.slots if self.level == "items" else 1)

    def draw(self, rng):
        """Items and rewards by [request, slot], and each request's user."""
        user = np.arange(self.requests) % self.users
        if self.zipf:
            user = rng.choice(
                self.users, self.requests, p=softmax(-np.log1p(np.arange(self.users)))
            )
        items = rng.choice(len(self.rate), (self.requests, self.slots), p=self.logger)
        chance = self.rate[items] * 2.5 * rng.beta(0.4, 0.6, self.users)[user, None]
        if self.hidden:  # users do not differ, as its chance would pass 1
            chance = self.rate[items]
        if self.level == "slate":
            chance = chance.mean(axis=1, keepdims=True)
        rewards = 1.0 * (rng.random(chance.shape) < chance)
        if self.reward == "normal":
            rewards = 3 + rng.normal(chance, 0.3)
        if self.reward == "lognormal":
            rewards *= rng.lognormal(-(1.5**2) / 2, 1.5, chance.shape)
        return items, rewards, user

    def chances(self, policy, items):
        changed = np.arange(self.slots) < (self.changed or self.slots)
        return np.where(changed, policy[items], self.logger[items])

    def evaluate(self, drawn, policies, estimators="auto"):
        items, rewards, user = drawn
        request, slot = np.indices(items.shape)
        columns = {"request": request, "slot": slot, "user": user[request]}
        columns["reward" if self.level == "items" else "slate_reward"] = rewards + 0 * items
        columns["propensity"] = self.logger[items]
        columns |= {name: self.chances(policy, items) for name, policy in policies.items()}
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
STRESS = {
    "heavy, reward falls": replace(HEAVY, rates="falling"),
    "heavy, reward on the top items": replace(HEAVY, rates="top"),
    "heavier (12, 5)": World(a=12, b=5),
    "moderate (4, 2)": World(a=4, b=2),
    "moderate, 8 items (2, 1)": World(a=2, b=1, slots=8),
    "8 items, at auto's switch": World(a=1.2, b=0.7, slots=8),
    "mild, normal": replace(MILD, reward="normal"),
    "heavy, normal": replace(HEAVY, reward="normal"),
    "mild, lognormal": replace(MILD, reward="lognormal"),
    "heavy, lognormal": replace(HEAVY, reward="lognormal"),
    "10 users": replace(MILD, users=10),
    "200 users, Zipf": replace(MILD, users=200, zipf=True),
    "100 requests": replace(MILD, requests=100, users=100),
    "0.1% clicks": replace(MILD, clicks=0.001),
    "deterministic": World(b=1e4),
    "deterministic, heavy": World(a=6, b=1e4),
    "a hidden item": World(a=4, b=2, requests=20_000, users=20_000, rates="low", hidden=0.03),
    "one heavy slot of 8": replace(HEAVY, slots=8, changed=1, rates="steep"),
}


@np.errstate(invalid="ignore")  # a log may have no weight at all
def normal_width(world, drawn, method):
    """Of the clustered normal interval around the same estimator, by its linearisation."""
    items, rewards, user = drawn
    w, r = world.chances(world.target, items) / world.logger[items], rewards.sum(axis=1)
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
    chances = (world.chances(p, items).prod(axis=1).tolist() for p in (world.logger, world.target))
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
            compared = (world.a > 5 or world.hidden) and world.reward == "click" and repeat % 5 == 0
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


def compare_caps(name, results, truth):
    """The chosen cap's squared error, against that of the cap that was best over all repeats."""
    errors = {}
    for result in results:
        for estimate, path in zip(result.estimates, result.paths, strict=True):
            fixed = [point.estimate.value for point in path.points]
            fixed += fixed[-1:] * (21 - len(fixed))  # higher caps cut nothing
            misses = np.array([estimate.value, *fixed], dtype=float) - truth[path.policy]
            errors.setdefault(path.estimator, {}).setdefault(path.policy, []).append(misses**2)
    for estimator, policies in errors.items():
        mse = np.array([np.mean(each, axis=0) for each in policies.values()])
        common, own = mse[:, 1:].sum(axis=0), mse[:, 1:].min(axis=1)
        print(
            f"| {name} | {estimator} | {2 ** common.argmin()} "
            f"| {mse[:, 0].sum() / common.min():.2f} | {(mse[:, 0] / own).max():.2f} |",
            flush=True,
        )


CAPS_HEADING = (
    "| Setting | Estimator | Best cap | MSE ratio | Worst policy's |\n" + "|---" * 5 + "|"
)


def caps(repeats, seed):
    print(CAPS_HEADING)
    names = ["heavy, reward falls", "heavy, reward on the top items", "moderate (4, 2)"]
    worlds = SETTINGS | {name: STRESS[name] for name in names}
    worlds["heavy, 0.5%"] = STANDARD["1 item, heavy, 0.5%"]
    for number, (name, world) in enumerate(worlds.items()):
        rng, policies = np.random.default_rng([seed, number]), {"new": world.target}
        results = (
            world.evaluate(world.draw(rng), policies, ["ncis", "cis"]) for _ in range(repeats)
        )
        compare_caps(name, results, {"new": world.truth(world.target)})


def playlist_caps(repeats, seed):
    print(CAPS_HEADING)

    def draw(repeat):
        return playlists(requests=2_000, shuffled_requests=0, seed=seed * repeats + repeat)

    estimators = ["ncis(level=item)", "cis(level=item)"]
    results = (
        sc.evaluate(
            s.log, s.policies, candidates=s.candidates, logger=s.logger, estimators=estimators
        )
        for s in map(draw, range(repeats))
    )
    compare_caps("playlists", results, draw(0).truth)


def other_estimators(repeats, seed):
    singles = {name: STANDARD[f"1 item, {name}"] for name in ("repeat", "both", "heavy, 0.5%")}
    cover(singles, ["ips", "beta-ips", "cis(cap=10)", "ncis"], repeats, seed)
    slates = {f"8 items, {name}": STANDARD[f"8 items, {name}"] for name in ("repeat", "both")}
    cover(slates, ["ips", "snips", "rips", "pi", "pi-cv", "slot-ips"], repeats, seed)


PARTS = {
    "standard": lambda repeats, seed: cover(STANDARD, ["auto"], repeats, seed),
    "stress": lambda repeats, seed: cover(STRESS, ["auto"], repeats, seed),
    "estimators": other_estimators,
    "decisions": decisions,
    "caps": caps,
    "playlist-caps": playlist_caps,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS, nargs="?", default="standard")
    parser.add_argument("--repeats", type=int, default=1_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    PARTS[arguments.part](arguments.repeats, arguments.seed)
