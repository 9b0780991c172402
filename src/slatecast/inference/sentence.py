"""The decision in plain words: who deserves the A/B test, or why none does and what to do."""

from collections import Counter
from collections.abc import Mapping, Sequence

from slatecast.inference.evidence import CandidateEvidence


def sentence(
    ranking: Sequence[CandidateEvidence],
    winner: CandidateEvidence | None,
    more_requests: Mapping[str, int | None],
    quantile: float,
) -> str:
    judged = [each for each in ranking if not each.obstacle]
    if not judged:
        return f"This log cannot judge any candidate: {_commonest_obstacle(ranking)}"
    # A policy that the user named as the baseline is not in the running.
    running = [e for e in judged if e.baseline is None or e.is_greedy_baseline or _has_rival(e)]
    better = [each for each in running if each.against_production(quantile) == "better"]
    hopes = [
        each
        for each in running
        if more_requests.get(each.policy) and each.answer.lift.value > 0 and each.may_win
    ]
    unjudged = len(ranking) - len(judged)
    if winner:
        said = [_win(winner, better[0], judged[0], quantile), _baseline(winner, quantile)]
    elif better:
        said = [f"There is no winner: {_veto(better[0])}"]
    else:
        said = [_no_gain(running, hopes, more_requests, quantile, bool(unjudged))]
    said.append(_moves([winner] if winner else [*better, *hopes, *judged]))
    if unjudged:
        lack = f"This log cannot judge {unjudged} of the {len(ranking)} candidates"
        if winner:
            said.append(f"{lack}.")
        else:
            said.insert(len(said) if better else 0, f"{lack}: {_commonest_obstacle(ranking)}")
    words = " ".join(filter(None, said))
    # A signal that the logger had and the fit lacks can make any winner, and no figure shows it.
    if winner and winner.answer.question.setting.logger.spec == "estimated":
        return f"If production used nothing beyond the given context and features, {words}"
    return words


def _has_rival(each: CandidateEvidence) -> bool:
    return each.baseline is not None and each.baseline.policy != each.policy


def _win(
    winner: CandidateEvidence,
    first_better: CandidateEvidence,
    first: CandidateEvidence,
    quantile: float,
) -> str:
    words = f"{_gain(winner)} and deserves the A/B test"
    if doubts := [c.metric for c in winner.guardrails if c.state == "unclear" and not c.moved]:
        watched = " and ".join(doubts)
        words += f", which should watch {watched} for harm that the log cannot rule out"
    if first_better is not winner:
        harms = " and ".join(first_better.harms)
        fault = f"harms {harms}" if harms else "is not ahead of its baseline"
        words += f"; {first_better.policy} ranks higher but {fault}"
    elif first is not winner and first.may_win and first.against_production(quantile) == "unclear":
        words += f"; {first.policy} may be better still, but the log cannot tell"
    return f"{words}."


def _baseline(winner: CandidateEvidence, quantile: float) -> str:
    if (baseline := winner.baseline) is None:
        return ""
    is_clear = winner.against_baseline(quantile) == "better"
    share = baseline.answer.lift.value / winner.answer.lift.value
    if not winner.is_greedy_baseline:
        lead = _size(winner.lead, baseline.answer.value.value)
        words = f"It leads its baseline, {baseline.policy}, by about {lead}"
    elif share >= 0.005:
        words = (
            f"About {share:.0%} of that lift comes only from exploring less, "
            f"as {baseline.policy} would gain it too"
        )
    else:
        words = f"None of that lift comes from exploring less, as {baseline.policy} gains nothing"
    return f"{words}." if is_clear else f"{words}; its lead over {baseline.policy} may be chance."


def _veto(each: CandidateEvidence) -> str:
    if each.harms:
        return f"{each.policy} beats production but harms {' and '.join(each.harms)}."
    baseline = each.baseline
    assert baseline is not None
    if baseline.obstacle:
        unknown = f"this log cannot judge its baseline, {baseline.policy}"
        return f"{_gain(each)}, but {unknown}: {baseline.obstacle}"
    gain = _size(baseline.answer.lift.value, _logged(each))
    if not each.is_greedy_baseline:
        return f"{_gain(each)}, but its baseline, {baseline.policy}, does so by about {gain}."
    words = f"{_gain(each)}, but all of that comes only from exploring less"
    if not _has_rival(each):
        return f"{words}."
    return f"{words}: production's own score, as {baseline.policy}, would gain about {gain}."


def _no_gain(
    running: Sequence[CandidateEvidence],
    hopes: Sequence[CandidateEvidence],
    more_requests: Mapping[str, int | None],
    quantile: float,
    follows_unjudged: bool,
) -> str:
    candidate = "other candidate" if follows_unjudged else "candidate"
    if hopes:
        return (
            f"No {candidate} is clearly better than production yet: {hopes[0].policy} may be, "
            f"and about {more_requests[hopes[0].policy]:,} more requests would settle it."
        )
    if {each.against_production(quantile) for each in running} == {"worse"}:
        return f"Every {candidate} is worse than production."
    return f"No {candidate} is clearly better than production."


def _moves(candidates: Sequence[CandidateEvidence]) -> str:
    """For each metric without a direction, the first of the candidates that clearly moves it."""
    moves: dict[str, str] = {}
    for each in candidates:
        for check in (check for check in each.guardrails if check.moved):
            verb = "raises" if check.moved == "up" else "lowers"
            moves.setdefault(check.metric, f"{each.policy} clearly {verb} {check.metric}")
    if not moves:
        return ""
    return f"Note that {', and '.join(moves.values())}; say which way is good with --guardrail."


def _commonest_obstacle(ranking: Sequence[CandidateEvidence]) -> str:
    return Counter(each.obstacle for each in ranking if each.obstacle).most_common(1)[0][0]


def _gain(each: CandidateEvidence) -> str:
    return f"{each.policy} beats production by about {_size(each.answer.lift.value, _logged(each))}"


def _logged(each: CandidateEvidence) -> float:
    return each.answer.value.value - each.answer.lift.value


def _size(gain: float, of: float) -> str:
    """A percentage of a value near or below 0 would mislead."""
    return f"{float(f'{100 * gain / of:.2g}'):g}%" if of > abs(gain) / 10 else f"{gain:.2g}"
