"""A network of one hidden layer, in NumPy's arrays or JAX's."""

from typing import Any, NamedTuple

import numpy as np

CLASSES = 100
#: Of the squared error in the objective, for rewards with a standard deviation of 1.
REWARD_WEIGHT = 100.0


class Network(NamedTuple):
    """The arrays may have leading axes, for folds and values of β."""

    first: Any
    first_bias: Any
    second: Any
    second_bias: Any

    @staticmethod
    def shapes(inputs: int, hidden: int, outputs: int) -> list[tuple[int, ...]]:
        return [(inputs, hidden), (hidden,), (hidden, outputs), (outputs,)]

    @classmethod
    def random(cls, rng: np.random.Generator, folds: int, *sizes: int) -> "Network":
        """Uniform within ±1/√inputs, in each layer."""
        bounds = np.maximum(sizes[:2], 1).repeat(2) ** -0.5
        shapes = zip(bounds, cls.shapes(*sizes), strict=True)
        return cls(*(rng.uniform(-b, b, (folds, *s)).astype(np.float32) for b, s in shapes))

    @classmethod
    def by_beta(cls, path: list["Network"]) -> "Network":
        """From one for each β, by [fold]: by [fold, β]."""
        return cls(
            *(np.stack(parts, axis=1, dtype=np.float32) for parts in zip(*path, strict=True))
        )

    def of_fold(self, fold: int) -> "Network":
        return Network(*(part[fold] for part in self))

    def hidden(self, inputs: Any) -> Any:
        return (inputs @ self.first + self.first_bias[..., None, :]).clip(min=0)

    def output(self, hidden: Any) -> Any:
        return hidden @ self.second + self.second_bias[..., None, :]

    def __call__(self, inputs: Any) -> Any:
        return self.output(self.hidden(inputs))
