"""Each estimate at every value of a setting that was chosen from the log, such as a cap."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from slatecast.estimators.forms import Estimator
from slatecast.inference.estimates import Answer
from slatecast.inference.jackknife import Jackknife
from slatecast.workflows.result import KnobPath, Point
from slatecast.workflows.summary.measures import Measures
from slatecast.workflows.summary.rows import estimate


def knob_paths(
    answers: Sequence[Answer], measures: Measures, quantile: float
) -> Iterator[KnobPath]:
    jackknife, profile = measures.jackknife, measures.jackknife.tally.profile
    tuned = [a for a in answers if a.estimator.knob and len(a.question.allowed(profile)) > 1]
    for (metric, spec), group in groupby(
        tuned, lambda a: (a.question.setting.metric, a.question.spec)
    ):
        chosen = list(group)
        # Caps past every policy's largest weight all give the same estimates.
        length = max(_distinct(each, jackknife) for each in chosen)
        paths = [
            {
                option.knob[1]: estimate(_at(a, option, measures), quantile)
                for option in a.question.allowed(profile)[:length]
                if option.knob
            }
            for a in chosen
        ]
        values = {
            at: np.array([path[at].value for path in paths if at in path], dtype=float)
            for at in set[float]().union(*paths)
        }
        for each, path in zip(chosen, paths, strict=True):
            assert each.estimator.knob is not None
            points = [
                Point(at, None if e.value is None else 1 + int((values[at] > e.value).sum()), e)
                for at, e in path.items()
            ]
            yield KnobPath(each.policy, metric.name, spec, *each.estimator.knob, points)


def _at(chosen: Answer, option: Estimator, measures: Measures) -> Answer:
    """A denominator takes the same setting, if it has that."""
    both = [(chosen.question, option)]
    if below := chosen.denominator:
        options = below.question.allowed(measures.jackknife.tally.profile)
        alike = (each for each in options if each.knob == option.knob)
        both.append((below.question, next(alike, below.estimator)))
    return measures.answers(both)[0]


def _distinct(chosen: Answer, jackknife: Jackknife) -> int:
    """How many options there are, up to the first cap that cuts nothing."""
    options = chosen.question.allowed(jackknife.tally.profile)
    kept = [float(jackknife.whole(o.kept, chosen.policy)) for o in options if o.kept]
    return kept.index(kept[-1]) + 1 if kept else len(options)
