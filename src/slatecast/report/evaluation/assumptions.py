"""What an estimate rests on, in plain words."""

from collections.abc import Iterator

from slatecast.report.blocks import Facts, Plain, Section
from slatecast.report.methods import assumed_by, assumed_in


def assumptions(result: Plain) -> Section:
    lead = "An estimate tells which candidate deserves an A/B test. It does not replace the test."
    return Section("assumptions", "What this rests on", lead, [Facts(list(_assumed(result)))])


def _assumed(result: Plain) -> Iterator[tuple[str, str]]:
    inputs, metric = result["inputs"], result["metrics"][0]
    yield from _of_production(result)
    yield (
        "The future is like the log",
        "Users, items and tastes stay as they were. Novelty, habit and other slow effects of "
        "a new recommender are not measured.",
    )
    yield (
        ("Users are independent", f"Requests with the same {user!r} count as one cluster.")
        if (user := inputs["clustered_by"])
        else (
            "Requests are independent",
            "No user column was used. If users return, intervals may be too narrow: name one.",
        )
    )
    if result["items"] == result["requests"] and not result["options"].get("request"):
        yield "Each row is a request", "If rows form slates, name their request and slot columns."
    if metric["range_source"] == "observed":
        low, high = metric["reward_range"]
        yield (
            "Rewards stay in range",
            f"Unseen values of {metric['name']} lie from {low:g} to {high:g}, as those in the "
            "log do. If they may not, give the reward range.",
        )
    methods: dict[str, list[str]] = {}
    for each in result["estimates"]:
        methods.setdefault(each["estimator"], []).append(each["method"])
    for place, (spec, used) in enumerate(methods.items()):
        said = f"This estimator {assumed_by(spec, used[-1])}"
        here = (
            f"Here, {part[0].lower()}{part[1:]}"
            for part in assumed_in(m for m in used if m != spec)
        )
        yield f"{spec}{', which decides' * (place == 0)}", " ".join([said, *here])


def _of_production(result: Plain) -> Iterator[tuple[str, str]]:
    if result["options"].get("logger") == "unknown":
        yield (
            "Order changes were unrelated to users",
            "Where one query's items came in different orders, as under two releases, the users "
            "who saw each were alike. Items that were never shown are judged by their features.",
        )
        return
    yield (
        "The propensities are right",
        "Production's chances of showing each item were estimated from the log, and any error "
        "in them passes into every estimate."
        if result["inputs"].get("estimated_logger")
        else "Production showed items with the chances that were given for it, and nothing "
        "outside the log drove both the slate and the reward.",
    )
    yield (
        "Production explored",
        "It sometimes shows whatever a candidate would. The log says nothing of the rest.",
    )
