"""Weights and targets for rankings, from a click model."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from slatecast import engines
from slatecast.data.batch import Batch
from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.errors import InputError
from slatecast.inference.diagnostics import ONE_ORDER
from slatecast.models.clicks.learner import ClickLearner
from slatecast.models.learner import Learner, Sample
from slatecast.options import WeightsOptions
from slatecast.workflows.click_log import not_clicks, reads_as_clicks
from slatecast.workflows.extended_table import Nothing, check_new
from slatecast.workflows.log_inputs import check_whole
from slatecast.workflows.sampling_pass import fit
from slatecast.workflows.weights.row_weights import WeightSummary
from slatecast.workflows.weights.weight_column import WeightColumns

if TYPE_CHECKING:
    from slatecast.models.clicks.correction import Correction

#: A few parameters set the weights, so a sample smaller than `evaluate`'s will do.
_SAMPLED_ROWS, _BATCH_ROWS = 400_000, 50_000


@dataclass(frozen=True, eq=False)
class _Corrector(Learner["Correction | None"]):
    clicks: ClickLearner

    @property
    def rests_on(self) -> Sequence[Learner[Any]]:
        return self.clicks.rests_on

    def last_key(self, height: int) -> int:
        return self.clicks.last_key(height)

    def extract(self, batch: Batch) -> pl.DataFrame:
        return self.clicks.extract(batch)

    def fit(self, sample: Sample) -> "Correction | None":
        from slatecast.models.clicks.correction import Correction

        is_clicks = reads_as_clicks(sample.profile, self.clicks.logger)
        has_any = sample.profile.rewards[0].high > 0
        return Correction.of(self.clicks, sample) if is_clicks and has_any else None


def weigh_clicks(
    inputs: Inputs, clicks: ClickLearner, options: WeightsOptions, columns: WeightColumns
) -> WeightSummary | None:
    """Fill the columns, unless the rewards turn out not to be clicks and propensities can serve."""
    check_new(options.target, inputs.table, "--target")
    if options.target.strip().casefold() == options.column.strip().casefold():
        raise InputError("--column and --target name the same column.\nGive each its own name.")
    counter = clicks.counter and replace(clicks.counter, rows=2 * _SAMPLED_ROWS)
    learner = _Corrector(replace(clicks, counter=counter, rows=min(clicks.rows, _SAMPLED_ROWS)))
    profiles = list[Profile]()
    with closing(inputs.open(options.progress)) as log:
        correction = fit(log, [learner], options.seed, profiles.append)[learner]
        check_whole(options, inputs, profile := profiles[-1])
        if correction is None and clicks.logger.gives and not clicks.known:
            return None
        if correction is None:
            raise not_clicks(inputs)
        columns.add(options.target)
        filled = columns.while_reading

        def job(batch: Batch) -> Nothing:
            for column, values in zip(filled, correction.on(batch), strict=True):
                column.put_batch(batch, values)
            return Nothing()

        if filled:
            engines.run(log, job, "Weighing", _BATCH_ROWS)
    columns.complete(lambda batch: correction.on(batch)[0], lambda batch: correction.on(batch)[1])
    cap = options.cap or math.inf
    summary = WeightSummary.of("equal attention", "click weight", cap, profile.items, columns)
    said = [ONE_ORDER] * (not (correction.model.is_identified or clicks.known))
    return replace(summary, warnings=summary.warnings + said, corrected=correction.shares[0])
