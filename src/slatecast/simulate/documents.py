"""Multi-label data for the slate study."""

from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from slatecast.arrays import Floats, Mask
from slatecast.errors import InputError
from slatecast.simulate.draws import softmax, stream

DIMENSIONS = 20


class Documents:
    """Two dense matrices with a row per document: its features, and the labels that it has.

    Worlds are cached by this object's identity, so make it once and leave its arrays unchanged.
    """

    def __init__(self, features: ArrayLike, labels: ArrayLike) -> None:
        try:
            self.features: Floats = np.asarray(features, dtype=np.float64)
            marks = np.asarray(labels)
        except (TypeError, ValueError) as error:
            raise InputError("features and labels must be dense matrices of numbers.") from error
        if self.features.ndim != 2 or marks.ndim != 2 or len(self.features) != len(marks):
            raise InputError(
                "features and labels must be dense matrices with one row per document, "
                f"but their shapes are {self.features.shape} and {marks.shape}."
            )
        if not np.isfinite(self.features).all():
            raise InputError("features hold NaN or infinity. Drop or fill those documents.")
        if not (self.features != self.features[:1]).any():
            raise InputError("features must differ between at least two documents.")
        if ((marks != 0) & (marks != 1)).any():
            raise InputError("labels must be booleans, or 0 and 1, with one column per label.")
        self.labels: Mask = marks.astype(np.bool_, copy=False)

    @cached_property
    def contexts(self) -> Floats:
        """The leading principal components, scaled together to a mean variance of 1."""
        centred = self.features - self.features.mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :DIMENSIONS]
        # LAPACK builds disagree on an eigenvector's sign.
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        components: Floats = centred @ axes
        return components / float(components.std())


@cache
def generated_documents() -> Documents:
    """A fixed corpus in which hidden topics drive both features and labels."""
    rng = stream("documents")
    documents, topics, features, labels, draws = 10_000, 12, 50, 1_000, 20
    topic = rng.normal(size=(documents, topics))
    seen = topic @ rng.normal(size=(topics, features)) + rng.normal(0, 2, (documents, features))
    relevance = rng.normal(0, 0.5, (topics, labels))
    zipf = -0.7 * np.log(np.arange(labels) + 10)
    marks = [
        rng.random((len(part), labels)) < draws * softmax(part @ relevance + zipf)
        for part in np.array_split(topic, 20)
    ]
    return Documents(seen, np.concatenate(marks))
