"""What can be said of a reward model without loading SciPy."""

from dataclasses import dataclass

#: The regression alone, the same with trees, and the published network.
REGRESSION, DEFAULT, MLP = "regression", "default", "mlp"


@dataclass(frozen=True, eq=False)
class ModelSummary:
    """All that `auto` reads of its model once the log is tallied."""

    #: Whether the model predicts whole slates, and not items.
    whole: bool
