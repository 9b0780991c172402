"""A result's warnings: from reading the logs, and from the answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from slatecast.data.inputs import Inputs
from slatecast.inference.diagnostics import diagnose, diagnose_log
from slatecast.inference.estimates import Answer
from slatecast.inference.jackknife import Jackknife
from slatecast.urls import redacted
from slatecast.workflows.result import Caveat, Estimate

_ESTIMATED = (
    "Every estimate rests on propensities that were fitted to the log. They are wrong if "
    "the logger used anything beyond the context and features given, which the intervals do "
    "not allow for. They include the fit's own noise. Out of fold, its log loss is "
    "{log_loss:.3f} (a uniform guess: {uniform_log_loss:.3f}), and its calibration error "
    "{calibration_error:.1%}."
)
_REUSED = " One fit serves all these logs, so they are also wrong if the logger changed meanwhile."


@dataclass(frozen=True)
class Read:
    """What a result says of the tables that one run read."""

    log: list[str]
    candidates: list[str]
    left_out: int
    #: Each is a code and a message.
    notes: list[tuple[str, str]]

    @classmethod
    def of(cls, inputs: Inputs) -> "Read":
        """Call this once they have been read."""
        log = [*map(redacted, inputs.table.files)]
        offered = [redacted(name) for table in inputs.other_tables for name in table.files]
        notes = [(code, redacted(message)) for code, message in inputs.notes()]
        return cls(log, offered, inputs.table.left_out, notes)


def of_reading(reads: Sequence[Read], estimated: dict[str, float] | None) -> Iterator[Caveat]:
    """Where several logs have notes of one code, the last log's stand for all."""
    if estimated:
        message = _ESTIMATED.format(**estimated) + _REUSED * (len(reads) > 1)
        yield Caveat("estimated-logger", None, None, message)
    for code in dict.fromkeys(code for read in reads for code, _ in read.notes):
        *others, last = (read for read in reads if code in dict(read.notes))
        more = f" The same goes for {len(others):,} more of the tallied logs." * bool(others)
        yield from (Caveat(code, None, None, said + more) for of, said in last.notes if of == code)


def of_answers(
    answers: Sequence[Answer], estimates: Sequence[Estimate], jackknife: Jackknife
) -> list[Caveat]:
    """Each finding once for a policy, however many estimators and metrics share it."""
    caveats: dict[tuple[str, str], Caveat] = {}
    for each, estimate in zip(answers, estimates, strict=True):
        for finding in diagnose(each, estimate.tail_weight, jackknife.requests):
            caveat = Caveat(finding.code, each.policy, each.question.spec, finding.message)
            caveats.setdefault((each.policy, finding.message), caveat)
    overall = [Caveat(f.code, None, None, f.message) for f in diagnose_log(jackknife)]
    return [*overall, *caveats.values()]
