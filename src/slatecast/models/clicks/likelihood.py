"""The likelihood of a sample's clicks, and the curves of attention that a fit to it gives."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.special import logit

from slatecast.arrays import Floats, Ints
from slatecast.data.grouping.runs import numbered, offsets_of, spans
from slatecast.errors import InputError
from slatecast.models.clicks import priors
from slatecast.models.clicks.behaviour import Browsing, Shape
from slatecast.models.clicks.curves import Curves
from slatecast.models.clicks.fit import Block, Expansion, Fit, Observations, fit
from slatecast.models.clicks.pages import STATES, states
from slatecast.models.clicks.periods import Periods
from slatecast.models.clicks.sample import ClickSample
from slatecast.models.encoding import Sparse, indicators
from slatecast.models.features import CLUSTER
from slatecast.models.learner import Report
from slatecast.models.matrix import FeatureMatrix

#: Where a click changes the next one much, the model's states are rough, and may leave the log of
#: the last slot's attention off by this much however long the log is.
_ROUGH = 0.1


class ClickLikelihood:
    """It has a row for each item of a page and state above it."""

    def __init__(
        self, sample: ClickSample, periods: Periods, shape: Shape, layout: Ints, is_known: bool
    ) -> None:
        self._shape, self._layout, self._is_known = shape, layout, is_known
        self._pages, page = periods.split(sample.pages, sample.page[:, 0], periods.numbers(sample))
        clicked, lengths = sample.rewards != 0, sample.lengths
        item = spans(self._pages.offsets[page], lengths)
        rows, row = numbered(item * STATES + states(clicked, offsets_of(lengths)))
        self._items, self._state = np.divmod(rows, STATES)
        unit, self.place = self._pages.unit[self._items], self._pages.place[self._items]
        self.seen = Observations(unit, row, clicked, sample.requests[CLUSTER].to_numpy(), lengths)
        self._counts, self._clicks = self.seen.counts, self.seen.totals
        self._slots = layout[unit] * shape.places + self.place

    @property
    def first_clicks(self) -> float:
        first = self.place == self.place.min()
        return float(self._clicks[first].sum() / self._counts[first].sum())

    def check_curve(self) -> None:
        """A slot cannot be clicked more often than it is looked at."""
        known = self._pages.known[self._items]
        looks = self._counts * priors.FIRST_SLOT * np.exp(known - known.max())
        most, clicks, shown = (
            np.bincount(self.place, x) for x in (looks, self._clicks, self._counts)
        )
        for slot in np.flatnonzero(clicks > most + 4 * np.sqrt(most) + 4)[:1]:
            given, rate = most[slot] / shown[slot] / priors.FIRST_SLOT, clicks[slot] / shown[slot]
            raise InputError(
                f"--position-bias gives slot {slot + 1} {given:.0%} of the best slot's attention, "
                f"but {rate:.0%} of its items have a reward other than 0.\n"
                "Correct the curve. If the rewards are not clicks, use --estimator pbm."
            )

    def fit(
        self, blocks: list[Block], prior: priors.Prior, report: Report, start: Fit | None
    ) -> tuple[Fit, Curves]:
        known, mean = self._pages.known, prior.mean.copy()
        attention = self._shape.split(mean).attention
        attention -= known.max()  # only a given curve's shape counts
        looks = self._counts @ np.exp(attention.ravel()[self._slots] + known[self._items])
        appeal = min((self._clicks.sum() + 0.5) / (looks + 1), 0.7)
        self._shape.split(mean).trust[:] += np.log(min(appeal / priors.USUAL_APPEAL, 1))
        level, skew = float(logit(appeal)) / priors.INTERCEPT, 1 - 2 * appeal
        fitted = fit(
            blocks, replace(prior, mean=mean), self.seen, self._expand, start or level, skew, report
        )
        design = FeatureMatrix([block.columns for block in blocks])
        browsing = self._browsing(design.forward(fitted.coefficients), fitted.parameters)
        fitted = self._with_curve_errors(fitted, browsing)
        return fitted, self._curves(design, fitted, browsing)

    def steepness(self, fitted: Fit) -> Floats:
        """Draws of the error in the log of the last slot's attention, beside the first's."""
        curve = self._shape.split(fitted.parameter_errors).attention.mean(axis=0)
        return np.asarray(curve[self.place.max()] - curve[self.place.min()])

    def _with_curve_errors(self, fitted: Fit, browsing: Browsing) -> Fit:
        """A given curve has no error. A fitted one has `_ROUGH` more in its steepness."""
        if self._is_known:
            slopes = browsing.by_parameters(self._items, self._state, browsing.by_trust)
            errors = fitted.parameter_errors.copy()
            errors[: self._shape.edges[0]] -= np.asarray(self._slot_means(slopes) @ errors)
            return replace(fitted, parameter_errors=errors)
        draws = self.steepness(fitted)
        after = abs(self._shape.split(fitted.parameters).after[:, 1:4].mean())
        if not (variance := np.mean(draws**2)):
            return fitted
        growth = np.sqrt(1 + (_ROUGH * min(after, 1)) ** 2 / variance) - 1
        change = np.eye(len(draws)) + growth * np.outer(draws, draws) / (draws @ draws)
        errors = fitted.errors @ change.astype(np.float32)
        return replace(fitted, errors=errors, parameter_errors=fitted.parameter_errors @ change)

    def _curves(self, design: FeatureMatrix, fitted: Fit, browsing: Browsing) -> Curves:
        """How often an average item is clicked in each slot, whatever the clicks above it."""
        items, state, table = self._items, self._state, (self._shape.layouts, self._shape.places)
        shares, appeal, trust = self._counts / self._counts.sum(), browsing.appeal, browsing.trust
        usual = shares @ appeal[items]
        taken = trust + (1 - trust) * usual
        attention = browsing.attention(items, state) * taken[items]
        slopes = browsing.by_parameters(items, state, trust * (1 - trust) * (1 - usual) / taken)
        totals = indicators(self._slots, table[0] * table[1]).T * (self._counts * attention)
        by_unit = np.bincount(self.seen.unit, shares * (appeal * (1 - appeal))[items])
        of_usual = design.backward(by_unit.astype(np.float64)) @ fitted.errors
        errors = np.outer(np.asarray(totals @ ((1 - trust) / taken)[items]), of_usual)
        errors += np.asarray((totals @ slopes) @ fitted.parameter_errors)
        filled, sums = self._by_slot(np.ones(1)), self._by_slot(attention)
        return Curves(filled, sums, errors.reshape(*table, -1))

    def _expand(self, index: Floats, parameters: Floats) -> Expansion:
        items, state = self._items, self._state
        if self._is_known:  # the given curve is what attention averages to, over the clicks above
            attention = self._shape.split(parameters).attention
            plain = np.exp(attention.ravel()[self._slots] + self._pages.known[items])
            added = self._browsing(index, parameters).attention(items, state) / plain
            attention -= np.log((self._by_slot(added) + 1e-9) / (self._by_slot(np.ones(1)) + 1e-9))
        browsing = self._browsing(index, parameters)
        chance, bend = browsing.chances(items, state)
        gain, slopes = bend / (1 - chance), browsing.by_parameters(items, state, browsing.by_trust)
        if self._is_known:
            slopes = sparse.csr_array(slopes - self._slot_means(slopes)[self._slots])
        return Expansion(chance, browsing.by_index[items], slopes, gain, gain * bend * chance)

    def _browsing(self, index: Floats, parameters: Floats) -> Browsing:
        return Browsing(self._shape, parameters, self._pages, index, self._layout)

    def _slot_means(self, slopes: Sparse) -> Sparse:
        filled = self._by_slot(np.ones(1)).ravel()
        members = indicators(self._slots, len(filled)).T * (self._counts / filled[self._slots])
        return sparse.csr_array(members @ slopes)

    def _by_slot(self, values: Floats) -> Floats:
        layouts, places = self._shape.layouts, self._shape.places
        sums = np.bincount(self._slots, self._counts * values, layouts * places)
        return np.asarray(sums, np.float64).reshape(layouts, places)
