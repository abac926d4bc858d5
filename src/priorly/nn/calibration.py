"""Whether a classifier's confidence can be believed, and whether it notices unfamiliar input.

Predictions are a `Categorical`, or probabilities of shape (rows, classes). Labels count from 0.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.metrics import roc_auc_score

from priorly._arrays import Floats, Ints, as_finite, require
from priorly.distributions import Categorical
from priorly.errors import InputError
from priorly.nn.arguments import check_count

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reliability(NamedTuple):
    """For each bin of confidence that is not empty: its mean confidence, its accuracy and its rows."""

    confidence: Floats
    accuracy: Floats
    rows: Ints

    @property
    def error(self) -> float:
        """The expected calibration error (Naeini and others, 2015): the mean gap between the two."""
        return float(np.average(abs(self.confidence - self.accuracy), weights=self.rows))

    def plot(self) -> "Figure":
        """The reliability diagram."""
        from priorly.plots.reliability import plot_reliability

        return plot_reliability({f"calibration error {self.error:.3f}": self})


def reliability(predictions: Any, labels: Any, bins: int = 10) -> Reliability:
    """How often the most probable class is right, in bins of equal width by its probability."""
    probabilities, labels = _probabilities(predictions, "predictions"), as_finite(labels, "labels")
    if labels.shape != (len(probabilities),):
        raise InputError(f"labels has shape {labels.shape}, but there are {len(probabilities)} predictions")
    classes = probabilities.shape[1]
    require(np.isin(labels, np.arange(classes)), labels, "labels", f"a class from 0 to {classes - 1}")
    confidence, right = probabilities.max(1), probabilities.argmax(1) == labels
    index = np.digitize(confidence, np.linspace(0, 1, check_count(bins, "bins") + 1)[1:-1], right=True)
    rows = np.bincount(index)
    used = rows > 0
    return Reliability(
        np.bincount(index, confidence)[used] / rows[used],
        np.bincount(index, right)[used] / rows[used],
        rows[used],
    )


def calibration_error(predictions: Any, labels: Any, bins: int = 10) -> float:
    return reliability(predictions, labels, bins).error


def unfamiliar_auroc(familiar: Any, unfamiliar: Any) -> float:
    """The chance that an unfamiliar row is less certain than a familiar one; 0.5 is no better than guessing.

    Predictions are ranked by their entropy. One number per row is taken as the uncertainty itself.
    """
    known, unknown = _uncertainty(familiar, "familiar"), _uncertainty(unfamiliar, "unfamiliar")
    return float(
        roc_auc_score(np.repeat([0, 1], [len(known), len(unknown)]), np.concatenate([known, unknown]))
    )


def _uncertainty(predictions: Any, name: str) -> Floats:
    if not isinstance(predictions, Categorical) and np.ndim(predictions) == 1 and len(predictions):
        return as_finite(predictions, name)
    entropy: Floats = special.entr(_probabilities(predictions, name)).sum(1)
    return entropy


def _probabilities(predictions: Any, name: str) -> Floats:
    if hasattr(predictions, "detach"):
        predictions = predictions.detach().cpu()
    values = as_finite(predictions.p if isinstance(predictions, Categorical) else predictions, name)
    if values.ndim != 2 or not len(values):
        raise InputError(f"{name} has shape {values.shape}, but must be (rows, classes)")
    require(values >= 0, values, name, "a probability; pass logits through a softmax first")
    require(abs(values.sum(1) - 1) < 1e-3, values.sum(1), f"the sum of {name}", "1")
    return values
