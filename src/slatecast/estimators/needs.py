"""What an estimator needs, and why an input may not give it."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from slatecast.data.inputs import Inputs
from slatecast.data.profile import Profile
from slatecast.data.roles import Level, Metric
from slatecast.models.learner import KeptModel
from slatecast.policies.policy import UNKNOWN_LOGGER, Gives, Policy

#: For marginals of each request's own ranking, whose cost grows with nearly the cube of its length.
MOST_RANKED_SLOTS = 200


class Need(Enum):
    SLATE = auto()
    PREFIX = auto()
    MARGINAL = auto()
    PSEUDO_INVERSE = auto()
    ITEM_REWARD = auto()
    #: The policy's chance of every candidate.
    FULL = auto()
    #: What weights by exposure take: a ranking that is known in full, and item rewards.
    RANKING = auto()
    #: It is added up over a click model's sample, and not over the batches of the log.
    SAMPLE = auto()


_PROBABILITIES = {
    Need.SLATE: (Gives.SLATE, "the probability of each whole slate"),
    Need.PREFIX: (Gives.PREFIX, "the probability of each slate's first slots"),
    Need.MARGINAL: (Gives.MARGINAL, "the marginal probability of each slot"),
}


@dataclass(frozen=True)
class Refusal:
    reason: str
    #: The origin of a row that shows the cause.
    origin: int | None = None


@dataclass(frozen=True)
class Pairing:
    """A policy and the logger: all that a weight depends on."""

    inputs: Inputs
    logger: Policy
    policy: Policy

    def both_give(self, what: Gives) -> bool:
        return what in self.logger.gives and what in self.policy.gives

    @property
    def has_item_rewards(self) -> bool:
        return False

    def refusal(self, needs: frozenset[Hashable], profile: Profile) -> Refusal | None:
        """Why these needs are not met. What part of a log refuses, all of it refuses too."""
        return next(self._refusals(needs, profile), None)

    def _refusals(self, needs: frozenset[Hashable], profile: Profile) -> Iterator[Refusal]:
        if Need.FULL in needs and Gives.FULL not in self.policy.gives:
            yield Refusal("the policy's chance of every candidate, from a candidates table")
        if Need.RANKING in needs:
            yield from self._ranking_refusals(profile)
        if self.logger.spec == UNKNOWN_LOGGER and needs & {*_PROBABILITIES, Need.PSEUDO_INVERSE}:
            yield Refusal("the logger's propensities, which are unknown")
        skip = profile.skip
        if profile.longest == 1 and (skip is None or self.both_give(Gives.MARGINAL)):
            return  # a slate of one item is its own prefix and its own slot
        if Need.ITEM_REWARD in needs and not self.has_item_rewards:
            yield Refusal("item rewards that add up to the slate's")
        ranked = Need.PSEUDO_INVERSE in needs and Gives.INDEPENDENT not in self.logger.gives
        if ranked:
            yield from self._pseudo_inverse_refusals(profile)
        elif Need.PSEUDO_INVERSE in needs:
            needs |= {Need.MARGINAL}
        if (ranked or Need.MARGINAL in needs) and self._is_too_long(profile):
            yield Refusal(
                f"each slot's marginal probability, which takes too long for a ranking of more "
                f"than {MOST_RANKED_SLOTS} slots, and one here has {profile.longest:,}"
            )
        for need, (gives, what) in _PROBABILITIES.items():
            for who, policy in (("logger", self.logger), ("policy", self.policy)):
                if need in needs and gives not in policy.gives:
                    yield Refusal(f"{what}, which the {who}'s {policy.source} do not give")
        if skip is not None and (ranked or needs & {Need.SLATE, Need.PREFIX}):
            yield Refusal("every slot of a slate, and this row's request skips a slot", skip)

    def _ranking_refusals(self, profile: Profile) -> Iterator[Refusal]:
        if not self.policy.is_ranking:
            yield Refusal(
                "a ranking by a score, such as top(COLUMN), from --candidates without a slot column"
            )
        elif not self.has_item_rewards:
            yield Refusal("a reward for each item, such as its click, and not one for the slate")
        elif profile.longest > MOST_RANKED_SLOTS:
            yield Refusal(
                f"at most {MOST_RANKED_SLOTS} slots, and one slate has {profile.longest:,}"
            )
        elif self.logger.spec == UNKNOWN_LOGGER and (row := profile.hole) is not None:
            yield Refusal(
                "to know what filled the slot that this row's request skips. If it was not the "
                "ranker's, such as an ad, number each request's slots 1, 2, 3. If the ranker's "
                "item is missing from the log, add its row, or give --logger 'top(COLUMN)'",
                row,
            )

    def _is_too_long(self, profile: Profile) -> bool:
        return (
            profile.longest > MOST_RANKED_SLOTS
            and not self.inputs.shares_candidates
            and any(
                each.gives & {Gives.FULL, Gives.INDEPENDENT, Gives.UNIFORM} == {Gives.FULL}
                for each in (self.logger, self.policy)
            )
        )

    def _pseudo_inverse_refusals(self, profile: Profile) -> Iterator[Refusal]:
        if Gives.FULL not in self.logger.gives:
            yield Refusal(
                "a logger with independent slots, or one known in full from a candidates table, "
                f"and this one has only {self.logger.source}"
            )
        elif Gives.FULL not in self.policy.gives:
            yield Refusal("a ranking policy's chance of every candidate, from a candidates table")
        elif Gives.PLACKETT_LUCE not in self.logger.gives:
            yield Refusal("a logger that ranks by softmax, top or uniform")
        elif Gives.UNIFORM not in self.logger.gives:
            from slatecast.policies.rankings.pseudo_inverse import fits

            if not fits(max(profile.widest, profile.longest), profile.longest):
                most = max(k for k in range(profile.widest) if k < 2 or fits(k, profile.longest))
                limit = f"{most} candidates" if most > profile.longest else "fewer slots"
                yield Refusal(
                    f"a smaller ranking: {profile.widest:,} candidates in {profile.longest} slots "
                    f"are past its limit of {limit}, unless the logger is uniform"
                )


@dataclass(frozen=True)
class Setting(Pairing):
    """What an estimator is built for: one policy and one metric."""

    metric: Metric
    #: The models of the tally that the job builds on, by the learner's name.
    kept: Mapping[str, KeptModel] = field(default_factory=dict)
    #: All that the job evaluates, and the curve of attention that the user gave.
    policies: Mapping[str, Policy] = field(default_factory=dict)
    position_bias: str | None = None

    @property
    def has_item_rewards(self) -> bool:
        return self.metric.level is Level.SUM
