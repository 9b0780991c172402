"""Diminishing or growing returns: a bend in how the reward follows the sum of the effects."""

from dataclasses import dataclass, replace

import numpy as np

from slatecast.arrays import Floats
from slatecast.models.glm import Family

#: The prior deviation of the change in slope on either side of the middle.
_EXPECTED = 0.15


@dataclass(frozen=True)
class Bend:
    """A hyperbola, whose straight ends extrapolate mildly, less its best fit by a line."""

    middle: float
    width: float
    line: Floats
    size: float
    #: Draws of the error in `size`.
    errors: Floats

    @classmethod
    def of(cls, index: Floats, y: Floats, family: Family, normals: Floats) -> "Bend":
        """`index` is held out. `normals` are standard normal draws."""
        mean = family.mean(index)
        weights = family.slope(mean)
        middle = float(np.average(index, weights=weights))
        width = float(np.sqrt(np.average((index - middle) ** 2, weights=weights)))
        bend = cls(middle, width, np.zeros(2), 0.0, 0 * normals)
        if width < 1e-6:
            return bend
        bend = replace(bend, line=np.polyfit(index, bend.shape(index), 1, w=np.sqrt(weights)))
        shape = bend.shape(index)
        information, scores = weights @ shape**2 + 1e-12, shape * (y - mean)
        noise = scores @ scores / information**2
        share = _EXPECTED**2 / (_EXPECTED**2 + noise)
        size, deviation = share * scores.sum() / information, np.sqrt(share * noise)
        return replace(bend, size=float(size), errors=deviation * normals)

    def shape(self, index: Floats) -> Floats:
        # `np.hypot` is ten times slower.
        curve = np.sqrt((index - self.middle) ** 2 + self.width**2)
        return np.asarray(curve - self.line[0] * index - self.line[1])

    def __call__(self, index: Floats) -> Floats:
        return index + self.size * self.shape(index)
