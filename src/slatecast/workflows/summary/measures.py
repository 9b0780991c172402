"""A log's rewards, or a part's, in the unit that `--per` names."""

from collections.abc import Iterable

from slatecast.data.roles import Metric, find_denominator
from slatecast.errors import InputError
from slatecast.estimators.forms import Estimator
from slatecast.estimators.plan import Plan, Question
from slatecast.estimators.rewards import logged
from slatecast.inference.estimates import Answer, Figure, answer, production
from slatecast.inference.jackknife import Jackknife
from slatecast.inference.ratios import answer_ratio, logged_ratio
from slatecast.inference.scale import scales_of

Chosen = tuple[Question, Estimator]


class Measures:
    def __init__(self, plan: Plan, jackknife: Jackknife, per: str) -> None:
        self.jackknife, self.per = jackknife, per
        self.denominator = find_denominator(plan.inputs.roles.metrics, per)
        self.scales = scales_of(plan, jackknife, per_item=per == "item")
        plain = {metric: production(metric, jackknife, s) for metric, s in self.scales.items()}
        #: What production earned, on each metric that is reported.
        self.logged: dict[Metric, Figure] = {
            metric: logged_ratio(figure, plain[by]) if (by := self._divisor(metric)) else figure
            for metric, figure in plain.items()
            if metric.reported
        }

    def unit(self, metric: Metric) -> str:
        """The denominator itself stays per request."""
        return "request" if metric == self.denominator else self.per

    def check_denominator(self) -> None:
        if (metric := self.denominator) and not self.jackknife.whole(logged(metric).slate) > 0:
            spread = self.jackknife.tally.profile.rewards[[*self.scales].index(metric)]
            how = "never positive" if spread.high <= 0 else "not positive in sum"
            raise InputError(
                f"--per {metric.name!r}: this reward is {how}, so nothing can be divided by it.\n"
                "Name a count, such as clicks or orders, or use a log that has some."
            )

    def answers(self, chosen: Iterable[Chosen]) -> list[Answer]:
        """For the metrics that are reported. A ratio needs its denominator among the `chosen`."""
        plain = {
            (q.setting.metric, q.spec, q.policy): answer(
                q, estimator, self.jackknife, self.scales[q.setting.metric]
            )
            for q, estimator in chosen
        }
        return [
            answer_ratio(each, plain[by, spec, policy], self.logged[metric]) if by else each
            for (metric, spec, policy), each in plain.items()
            for by in [self._divisor(metric)]
            if metric.reported and (by is None or (by, spec, policy) in plain)
        ]

    def _divisor(self, metric: Metric) -> Metric | None:
        return None if metric == self.denominator else self.denominator


def choices(of: Answer) -> list[Chosen]:
    """What `Measures.answers` made it from."""
    return [(each.question, each.estimator) for each in (of, of.denominator) if each]
