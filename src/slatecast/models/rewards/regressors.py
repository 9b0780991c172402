"""The regressors that `model=` can name. Their libraries load only when one is fitted."""

from dataclasses import dataclass, field, replace

import numpy as np

from slatecast.arrays import Floats
from slatecast.errors import InputError
from slatecast.models.features import Encoded
from slatecast.models.rewards.examples import Examples, Predictor
from slatecast.specs import one_of

_DEFAULT, MLP = "default", "mlp"


@dataclass(frozen=True)
class Constant:
    value: float

    def __call__(self, x: Encoded) -> Floats:
        return np.full(len(x), self.value)


@dataclass(frozen=True)
class Rescaled:
    """A fit to standardised rewards, in their own unit."""

    standard: Predictor
    mean: float
    deviation: float
    bounds: tuple[float, float]

    def __call__(self, x: Encoded) -> Floats:
        return (self.mean + self.deviation * self.standard(x)).clip(*self.bounds)


@dataclass(frozen=True)
class Regressor:
    name: str
    #: The user's scikit-learn object. The name tells it from all others.
    given: object = field(default=None, compare=False)

    @classmethod
    def of(cls, model: object) -> "Regressor":
        if model is None or isinstance(model, str):
            names = {name: cls(name) for name in (_DEFAULT, MLP)}
            return one_of(_DEFAULT if model is None else model, "model", names)
        if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise InputError(
                "model= takes 'mlp', or a scikit-learn regressor or classifier.\n"
                "Give an object with `fit` and `predict`, such as Ridge(), and not its class."
            )
        return cls(f"{type(model).__name__} {id(model)}", model)

    def __str__(self) -> str:
        return self.name

    def fit(self, examples: Examples, seed: int) -> Predictor:
        y, seed = examples.y, seed % 2**32  # scikit-learn's range of seeds
        if np.ptp(y) == 0:
            return Constant(y[0])
        if self.given is not None:
            from slatecast.models.rewards.scikit import fit_given

            return fit_given(self.given, examples, seed)
        if self.name == MLP:
            from slatecast.models.rewards.scikit import fit_mlp as fit
        else:
            from slatecast.models.rewards.boosting import fit_boosted as fit

        low, span = y.min(), np.ptp(y)
        unit = (y - low) / span
        # Rounding makes the targets, and so every choice in the fit, the same in any unit.
        standard = fit(replace(examples, y=((unit - unit.mean()) / unit.std()).round(6)), seed)
        bounds = (low, y.max()) if np.isin(unit, (0, 1)).all() else (-np.inf, np.inf)
        return Rescaled(standard, y.mean(), span * unit.std(), bounds)
