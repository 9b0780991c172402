"""A learned abstraction, as plain arrays, and the marginals that it gives on a batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slatecast.arrays import Floats, Ints
from slatecast.data.batch import Batch
from slatecast.models.abstractions import pool
from slatecast.models.abstractions.inputs import InputLayout, Singles
from slatecast.models.abstractions.networks import CLASSES, Network
from slatecast.models.features import Features
from slatecast.models.folds import user_folds
from slatecast.policies.distribution import Distribution

#: Saved abstractions have so many.
FOLDS = 4
#: So many rows stay in a core's cache.
_CHUNK = 256
#: No class is further below the likeliest, in the log: tinier numbers are slow to multiply.
_NEGLIGIBLE = -28.0


@dataclass(frozen=True, eq=False)
class Trained:
    """The networks for one reward. Those of a fold saw none of its users."""

    #: Both by [fold, β]. A head predicts the reward less `mean`, over `deviation`.
    encoders: Network
    heads: Network
    mean: float
    deviation: float
    #: By [β][class].
    typical: list[list[str]]

    def classes(self, slates: Singles, folds: Ints) -> Singles:
        """p(z|x,s) by [slate, β, class]."""
        encoders = self.encoders
        first, bias = encoders.first[:, :1], encoders.first_bias[:, :1]
        if (encoders.first == first).all() and (encoders.first_bias == bias).all():
            encoders = encoders._replace(first=first, first_bias=bias)  # it serves every β
        return _by_fold(_classify, encoders, slates, folds)

    def rewards(self, context: Singles, folds: Ints) -> Floats:
        """q̂(x,z) by [request, β, class]."""
        standard = _by_fold(_class_rewards, self.heads, context, folds).astype(np.float64)
        return self.mean + self.deviation * standard


@dataclass(frozen=True, eq=False)
class Abstraction:
    layout: InputLayout
    betas: tuple[float, ...]
    #: By the reward's name.
    trained: dict[str, Trained]


@dataclass(frozen=True)
class Ready:
    abstraction: Abstraction
    seed: int
    #: The mean length of the log's slates.
    length: float


@dataclass(frozen=True)
class Weights:
    """A policy on one batch."""

    #: p(z|x,s)·p(z|x;π)/p(z|x;μ) of the logged slate, by [request, β, class].
    by_class: Floats
    #: Their sum over the classes.
    total: Floats
    #: How much more the reward head expects of the policy than of the logger, by [request, β].
    lift: Floats
    #: That lift, less what the weights make of it on the logged slate. Its mean is 0.
    control: Floats


class Classified:
    """A batch's logged slates and the logger's draws in classes. All policies share this."""

    def __init__(
        self,
        layout: InputLayout,
        trained: Trained,
        features: Features,
        batch: Batch,
        logger: Distribution,
        seed: int,
        draws: int,
    ) -> None:
        self._trained, self._batch, self._logger = trained, batch, logger
        self._seed, self._draws = seed, draws
        assert batch.candidates is not None
        lists = batch.candidates.lists
        self._items = lists.once(trained, lambda: layout.items(features.candidates(lists)))
        self._context = layout.requests(features.requests(batch))
        self._folds = user_folds(batch.clusters, FOLDS)
        self._slates = pool.logger_slates(batch, logger, seed, draws)
        self._classes = self._classify(self._slates)
        self._rewards = trained.rewards(self._context, self._folds)
        logged = self._classes[:, 0].astype(np.float64)
        #: p(z|x,s) of the logged slates, by [request, β, class].
        self.logged: Floats = logged / logged.sum(axis=2, keepdims=True)
        #: The reward head's mean for each logged slate, by [request, β].
        self.predicted = _over_classes(self.logged, self._rewards)

    def weights(self, policy: Distribution) -> Weights:
        drawn = pool.policy_slates(self._batch, policy, self._seed, self._draws)
        below, above = self._marginals(policy, self._slates, self._classes)
        more = self._marginals(policy, drawn, self._classify(drawn))
        below, above = below + more[0], above + more[1]
        excess = self.logged * (above - below) / np.maximum(below, 1e-300)
        # A sampled marginal does not sum to exactly 1.
        means = (_over_classes(p, self._rewards) / p.sum(axis=2) for p in (above, below))
        lift = np.subtract(*means)
        control = lift - _over_classes(excess, self._rewards)
        return Weights(self.logged + excess, 1 + excess.sum(axis=2), lift, control)

    def _classify(self, slates: Ints) -> Singles:
        """By [request, slate, β, class]."""
        size, each, length = slates.shape
        flat = self._items.slates(self._context.repeat(each, axis=0), slates.reshape(-1, length))
        classes = self._trained.classes(flat, self._folds.repeat(each))
        return classes.reshape(size, each, *classes.shape[1:])

    def _marginals(self, policy: Distribution, slates: Ints, classes: Singles) -> list[Floats]:
        shares = pool.shares(self._logger, policy, slates, self._draws).astype(np.float32)
        flat = classes.reshape(*slates.shape[:2], -1)
        sums = (share[:, None] @ flat for share in shares)
        return [total.reshape(self.logged.shape).astype(np.float64) for total in sums]


def _over_classes(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("rbz,rbz->rb", a, b))


def _classify(encoders: Network, slates: Singles) -> Singles:
    logits: Singles = encoders(slates)
    logits -= logits.max(axis=2, keepdims=True)
    chances = np.exp(np.maximum(logits, _NEGLIGIBLE, out=logits), out=logits)
    chances *= 1 / np.einsum("bsz->bs", chances)[..., None]
    return chances


def _class_rewards(heads: Network, context: Singles) -> Singles:
    shift = context @ heads.first[:, CLASSES:] + heads.first_bias[:, None]
    hidden = (shift[:, :, None] + heads.first[:, None, :CLASSES]).clip(min=0)
    rewards = np.einsum("brzh,bh->brz", hidden, heads.second[..., 0])
    return np.asarray(rewards + heads.second_bias[:, None])


def _by_fold(
    function: Callable[[Network, Singles], Singles], networks: Network, inputs: Singles, folds: Ints
) -> Singles:
    """Each row through its own fold's networks, by [row, β, class]."""
    outputs = np.empty((len(folds), networks.second.shape[1], CLASSES), np.float32)
    for fold in range(FOLDS):
        rows = np.flatnonzero(folds == fold)
        for some in np.array_split(rows, len(rows) // _CHUNK + 1):
            outputs[some] = function(networks.of_fold(fold), inputs[some]).transpose(1, 0, 2)
    return outputs
