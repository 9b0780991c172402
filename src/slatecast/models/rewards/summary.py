"""What can be said of a reward model without loading SciPy."""

from dataclasses import dataclass

from slatecast.arrays import Floats

#: The regression alone, the same with trees, and the published network.
REGRESSION, DEFAULT, MLP = "regression", "default", "mlp"


@dataclass(frozen=True, eq=False)
class ModelSummary:
    """All that `auto` reads of its model once the log is tallied."""

    #: Whether the model predicts whole slates, and not items.
    whole: bool
    #: The share of the predictions' variance that each slot accounts for.
    shares: Floats
    #: The standard deviation of a request's prediction, as far as it depends on the slate.
    signal: float
    #: The share of the log that it was trained on.
    trained: float
