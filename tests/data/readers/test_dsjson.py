"""Vowpal Wabbit's logs."""

import json

import numpy as np
import pytest
from estimators.bandits import ips, snips
from estimators.slates import pseudo_inverse
from logs import values

import slatecast as sc


def action(number, cost=-1.0, shown=2, chance=0.25, **more):
    order = [shown, *(a for a in (1, 2, 3) if a != shown)]
    return {
        "_label_cost": cost,
        "_label_probability": chance,
        "_label_Action": shown,
        "_labelIndex": shown - 1,
        "EventId": f"e{number}",
        "Timestamp": f"2024-01-{number % 28 + 1:02}T10:00:00.5580000Z",
        "a": order,
        "p": [chance, (1 - chance) / 2, (1 - chance) / 2],
        "c": {"User": {"id": f"u{number % 9}", "age": number}, "_multi": [{}, {}, {}]},
    } | more


@pytest.fixture
def run(tmp_path):
    def evaluate(events, policy="uniform", estimators="ips", **options):
        lines = ['[{"checkpoint": 1}]', *map(json.dumps, events)]
        (tmp_path / "log.json").write_text("\n".join(lines))
        return sc.evaluate(
            tmp_path / "log.json", policy, estimators=estimators, format="dsjson", **options
        )

    return evaluate


@pytest.mark.parametrize("rates", [[0], [0.5], [0, 0.5, 0.9]])
def test_single_actions_agree_with_vw_estimators(run, rates):
    rng, events, peers = np.random.default_rng(0), [], [ips.Estimator(), snips.Estimator()]
    for number in range(60):
        reward, chance, rate = rng.random(), rng.uniform(0.1, 0.9), float(rng.choice(rates))
        events.append(action(number, -reward, number % 3 + 1, chance, pdrop=rate))
        # An event that survived with chance 1 - pdrop stands for 1 / (1 - pdrop) of them.
        for peer in peers * round(1 / (1 - rate)):
            peer.add_example(chance, reward, 1 / 3)
    result = run(events, estimators=["ips", "snips"])
    assert result.requests == 60
    assert list(values(result).values()) == pytest.approx([peer.get() for peer in peers])


def test_slates_agree_with_vw_estimators(run):
    rng, events, peer = np.random.default_rng(0), [], pseudo_inverse.Estimator()
    for number in range(40):
        reward, (p, q) = rng.random(), rng.uniform(0.2, 0.8, 2)
        slots = [{"_a": [1, 0], "_p": [p, 1 - p]}, {"_a": [2, 0, 1], "_p": [q, 1 - q, 0]}]
        events.append({"EventId": f"e{number}", "_label_cost": -reward, "_outcomes": slots})
        peer.add_example([p, q], reward, [1 / 2, 1 / 3])
    assert values(run(events, estimators="pi"))["pi"] == pytest.approx(peer.get())


def test_conditional_slots(run):
    slots = [{"_label_cost": -2, "_a": [1, 0, 2], "_p": [0.5, 0.3, 0.2]}]
    slots += [{"_label_cost": -3, "_a": [2, 0], "_p": [0.25, 0.75]}]
    events = [{"EventId": "e", "_outcomes": slots, "_ba": [1, 0]}]
    assert values(run(events, estimators="rips"))["rips"] == pytest.approx(2 * 2 / 3 + 3 * 4 / 3)
    assert values(run(events, "baseline", "rips"))["rips"] == pytest.approx(2 * 2)
    with pytest.raises(sc.InputError, match="conditional"):
        run(events, estimators="slot-ips")


def test_events_that_were_not_shown_are_counted_and_left_out(run):
    events = [
        action(0),
        action(1, -3, DeferredAction=True, o=[{"ActionTaken": True}]),
        action(2, -50, DeferredAction=True, o=[{"v": 1, "ActionTaken": False}]),
        action(3, -50, _skipLearn=True),
        {"RewardValue": 1, "EventId": "late"},
    ]
    result = run(events)
    assert (result.requests, result.logged.value) == (2, 2)
    assert "3 of 5 events" in result.warnings[0].message


@pytest.mark.parametrize("default", [0, 1])
def test_an_apprentice_showed_the_baseline(run, default):
    def event(number):
        shown, cost = number % 3 + 1, [-1, -1, 0, default][number % 4]
        return action(number, cost if shown == 1 else default, shown, _original_label_cost=cost)

    result = run([*map(event, range(240))], ["baseline", "uniform"])
    assert "Only the baseline can be evaluated" in result.warnings[0].message
    assert result.estimates[0].value == result.logged.value == pytest.approx((2 - default) / 4)
    assert result.decision.verdicts["uniform"] == "unsupported"


def test_a_log_that_leaves_apprentice_mode(run):
    events = [action(0, 0, _original_label_cost=-5), action(1, -3, _original_label_cost=-3)]
    with pytest.raises(sc.InputError, match=r"lines 2 and 3 .* the mode changes"):
        run(events)


@pytest.mark.parametrize("more", [{"pdrop": 0.5}, {}, {"a": [1, 2, 3], "p": [0.375, 0.25, 0.375]}])
def test_a_drop_rate_in_the_label_is_no_part_of_the_propensity(run, more):
    events = [action(0, _label_probability=0.125, **more)]
    assert values(run(events))["ips"] == pytest.approx(4 / 3)


@pytest.mark.parametrize("mark", [{"DeferredAction": False}, {"ActionTaken": True}])
def test_a_deferred_event_that_was_activated(run, mark):
    slot = {"_label_cost": -1, "_a": [0, 1], "_p": [0.5, 0.5]}
    seen = [[2.0, mark], [1, "x", None, {"v": 1}], 3]
    events = [{"DeferredAction": True, "_outcomes": [slot | {"_o": each}]} for each in seen]
    assert run(events).requests == 1
    assert (
        run([action(n, DeferredAction=True, o=each) for n, each in enumerate(seen)]).requests == 1
    )


def test_what_is_not_used_is_not_checked(run):
    nan = float("nan")
    events = [
        action(0, c={"User": {"age": nan, "name": "\ud83d"}, "_multi": [{"x": -float("inf")}]}),
        action(1, chance=nan, _skipLearn=True),
        action(2, p="NaN", a={}, pdrop=7, _skipLearn=True),
        action(3, -50, pdrop=1),
    ]
    result = run(events)
    assert (result.requests, values(result)["ips"]) == (1, pytest.approx(4 / 3))


@pytest.mark.parametrize("is_slate", [False, True])
def test_single_actions_beside_events_with_slots(run, is_slate):
    slot, cost = {"_a": [1, 0, 2], "_p": [0.5, 0.25, 0.25]}, {"_label_cost": -2}
    event = cost | {"_outcomes": [slot]} if is_slate else {"_outcomes": [slot | cost]}
    result = run([action(0, shown=2), event], "second=item = 1")
    assert values(result)["ips"] == pytest.approx((1 / 0.25 + 2 / 0.5) / 2)


def test_shared_features_are_columns(run):
    events = [action(0, _skipLearn=True), *(action(n, -n) for n in range(1, 20))]
    result = run(events, user="c.User.id", where="\"c.User.age\" > 9 AND timestamp < '2024-01-14'")
    assert (result.requests, result.logged.value) == (3, pytest.approx(11))


def test_a_shared_feature_that_stops_being_a_number(run):
    events = [*map(action, range(200)), action(200, c={"User": {"age": "old"}})]
    assert run(events).requests == 201
    with pytest.raises(sc.InputError, match=r"line 202: c\.User\.age is 'old'"):
        run(events, where='"c.User.age" > 9')


@pytest.mark.parametrize(
    ("event", "words"),
    [
        (action(1, pdrop=1.5), "line 3: pdrop"),
        (action(1, chance=0), "line 3, column 'propensity'"),
        (action(1, cost=None), "line 3, column 'reward'"),
        ({"_label_ca": {"cost": 1}}, "continuous"),
        (action(1, a="x"), "line 3 is not a dsjson event"),
        (action(1, chance=float("nan")), "line 3, column 'propensity'"),
    ],
)
def test_a_bad_event(run, event, words):
    with pytest.raises(sc.InputError, match=words):
        run([action(0), event])


@pytest.mark.parametrize("use", [{"where": "original_reward > 0"}, {"by": "baseline"}])
def test_the_formats_own_outcomes_cannot_select_requests(run, use):
    with pytest.raises(sc.InputError, match="known before"):
        run([action(1), action(2, shown=1)], **use)
