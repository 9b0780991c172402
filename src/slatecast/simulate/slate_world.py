"""The slate study's world (Kiyohara, Nomura and Saito, 2024)."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Real

import numpy as np
from numpy.random import Generator

from slatecast.arrays import Floats, Ints, Mask
from slatecast.errors import InputError
from slatecast.simulate.documents import Documents, generated_documents
from slatecast.simulate.draws import choose, chosen, explore, softmax, stream
from slatecast.simulate.simulation import PRODUCTION, Simulation, check_count, check_draw
from slatecast.simulate.slate_rewards import REWARDS
from slatecast.simulate.tables import batches, ids, long_table

CHOICES = 10
FREQUENT_LABELS = 1_000
TRAINING_SHARE = 0.3
LOGGER_EPSILON, TARGET_EPSILON = 0.1, 0.3
NOISE = 0.1
_STEPS, _BATCH = 300, 256


@dataclass(frozen=True)
class SlateWorld:
    """The population is the documents that the scorer was not trained on."""

    items: Ints  # slot × choice: a column of the label matrix
    contexts: Floats  # document × dimension
    scores: Floats  # document × slot × choice
    quality: Floats  # document × slot that counts × choice
    pairs: Floats  # pair of adjacent slots that count × choice × choice
    reward: int

    def chances(self, documents: Ints | slice) -> dict[str, Floats]:
        scores = self.scores[documents]
        best = scores == scores.max(axis=-1, keepdims=True)
        return {
            PRODUCTION: explore(softmax(-scores), LOGGER_EPSILON),
            "target": explore(best / best.sum(axis=-1, keepdims=True), TARGET_EPSILON),
        }

    def mean_reward(self, documents: Ints | slice, chances: Floats) -> Floats:
        quality = self.quality[documents]
        return REWARDS[self.reward](chances[:, : quality.shape[1]], quality, self.pairs)

    @cached_property
    def truth(self) -> dict[str, float]:
        everyone = slice(None)
        return {
            name: float(self.mean_reward(everyone, chances).mean())
            for name, chances in self.chances(everyone).items()
        }


@lru_cache(maxsize=8)
def build_slate_world(
    documents: Documents, slots: int, reward: int, spread: float, world_seed: int
) -> SlateWorld:
    rng = stream("slates", world_seed)
    frequent = np.argsort(-documents.labels.sum(axis=0), kind="stable")[:FREQUENT_LABELS]
    items = rng.choice(frequent, (slots, CHOICES), replace=False)
    relevant, contexts = documents.labels[:, items], documents.contexts

    counted = slots // 2
    eta = rng.uniform(0, 0.5, (counted, CHOICES))
    pairs = rng.normal(size=(counted - 1, CHOICES, CHOICES))

    order = rng.permutation(len(contexts))
    training, rest = np.split(order, [math.ceil(TRAINING_SHARE * len(order))])
    scores = _score(_reinforce(rng, contexts[training], relevant[training]), contexts[rest])
    scores -= scores.mean(axis=-1, keepdims=True)
    scores *= spread / scores.std(axis=-1, keepdims=True)
    quality = np.where(relevant[rest, :counted], 1 - eta, eta)
    return SlateWorld(items, contexts[rest], scores, quality, pairs, reward)


def _reinforce(rng: Generator, contexts: Floats, relevant: Mask) -> Floats:
    """Trains a linear softmax policy for each slot, paid 1 for picking one of a document's labels.

    `relevant` is document × slot × choice. The weights are (intercept, context) × slot × choice.
    """
    # A random start keeps the scores apart even in a slot whose labels never turn up.
    weights = rng.normal(0, 0.01, (1 + contexts.shape[1], *relevant.shape[1:]))
    for _ in range(_STEPS):
        batch = rng.integers(len(contexts), size=_BATCH)
        chances = softmax(_score(weights, contexts[batch]))
        picked = choose(rng, chances)[..., None] == np.arange(chances.shape[-1])
        paid = (picked & relevant[batch]).any(axis=-1, keepdims=True)
        gradient = (paid - paid.mean(axis=0)) * (picked - chances) * (1 / _BATCH)
        weights[0] += gradient.sum(axis=0)
        weights[1:] += np.tensordot(contexts[batch].T, gradient, axes=1)
    return weights


def _score(weights: Floats, contexts: Floats) -> Floats:
    scores: Floats = weights[0] + np.tensordot(contexts, weights[1:], axes=1)
    return scores


def slates(
    *,
    requests: int = 4_000,
    slots: int = 8,
    reward: int = 1,
    spread: float = 1.0,
    documents: Documents | None = None,
    seed: int = 0,
    world_seed: int = 0,
) -> Simulation:
    """Slates of labels for documents, with one reward for the whole slate. The truth is exact.

    `reward` picks the formula. A larger `spread` makes the logger and the target overlap less.
    """
    check_draw(requests, seed, world_seed)
    check_count("reward", reward, 1, len(REWARDS))
    # Half of the slots count, and a pair effect needs two.
    check_count("slots", slots, 4, FREQUENT_LABELS // CHOICES)
    if not (isinstance(spread, Real) and 0 < float(spread) < math.inf):
        raise InputError(f"spread must be a positive number, not {spread!r}.")
    documents = generated_documents() if documents is None else documents
    if not isinstance(documents, Documents):
        raise InputError("documents must be given as Documents(features, labels).")
    if (labels := documents.labels.shape[1]) < slots * CHOICES:
        raise InputError(
            f"{slots} slots need {slots * CHOICES} labels, but the documents have {labels}."
        )
    world = build_slate_world(documents, slots, reward, float(spread), world_seed)
    rng = stream("slates log", world_seed, seed)

    document = rng.integers(len(world.contexts), size=requests)
    slate_reward = rng.normal(0, NOISE, requests)
    choice = np.empty((requests, slots), dtype=np.int64)
    shown = {name: np.empty(choice.shape) for name in world.truth}
    for part in batches(requests, slots * CHOICES):
        chances = world.chances(document[part])
        choice[part] = choose(rng, chances[PRODUCTION])
        slate_reward[part] += world.mean_reward(document[part], np.eye(CHOICES)[choice[part]])
        for name, p in chances.items():
            shown[name][part] = chosen(p, choice[part])

    request, slot, scores = ids(requests)[:, None], ids(slots), world.scores[document]
    context = {f"x_{i}": x[document, None] for i, x in enumerate(world.contexts.T, start=1)}
    return Simulation(
        log=long_table(
            {
                "request": request,
                "slot": slot,
                "item": world.items[slot - 1, choice],
                "slate_reward": slate_reward[:, None],
                "propensity": shown[PRODUCTION],
                "p_target": shown["target"],
                **context,
            }
        ),
        candidates=long_table(
            {
                "request": request[..., None],
                "slot": slot[:, None],
                "item": world.items,
                "score": scores,
                "negated_score": -scores,
            }
        ),
        truth=dict(world.truth),
        truth_error=dict.fromkeys(world.truth, 0.0),
        policies={"target": f"top(score, epsilon={TARGET_EPSILON})"},
        logger=f"softmax(negated_score, epsilon={LOGGER_EPSILON})",
        propensities="independent",
        context=list(context),
        features=[],
    )
