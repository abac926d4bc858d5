"""What `fit` varies to learn a Kalman model's Q and R."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.numerics.transforms import Logistic
from priorly.sequential.data import Data
from priorly.sequential.fitting import Search, is_unknown
from priorly.sequential.recursion import Recursion
from priorly.sequential.unknowns import Unknown, WeakVariance, step_variance

if TYPE_CHECKING:
    from priorly.statespace.kalman import Kalman

_LARGEST_FULL = 4  # larger covariances are learned as diagonals


class _Covariance(NamedTuple):
    """Variances, and then partial correlations if there are more unknowns than `size`."""

    name: str
    size: int
    columns: slice

    def assemble(self, values: Floats) -> Floats:
        mine = values[:, self.columns]
        root = np.zeros((len(values), self.size, self.size))
        partial = iter(mine[:, self.size :].T)
        for row in range(self.size):
            left = mine[:, row]
            for column in range(row if mine.shape[1] > self.size else 0):
                correlation = next(partial)
                root[:, row, column] = correlation * np.sqrt(left)
                left = left * (1 - correlation**2)
            root[:, row, row] = np.sqrt(left)
        return root @ root.mT


def search_noises(model: "Kalman", data: Data, slots: dict[str, int]) -> Search:
    """`slots` says where `params` holds the position of each covariance."""
    readings = np.array([step_variance(column) for column in data["y"].T])
    typical = {"Q": _state_scales(model, data, readings), "R": readings}
    unknowns: list[Unknown] = []
    wanted: list[_Covariance] = []
    for name, scales in typical.items():
        given, size, first = getattr(model, name), len(scales), len(unknowns)
        if data.widths[name] or not is_unknown(given):
            continue
        for index, scale in enumerate(scales.tolist()):
            label = name if size == 1 else f"{name}[{index}, {index}]"
            unknowns.append(Unknown.under(label, WeakVariance(scale, 0.3), given))
        if given is None and size <= _LARGEST_FULL and not (name == "R" and model.noise_df):
            unknowns += [
                Unknown(f"{name} correlation[{row}, {column}]", _correlation_prior, Logistic(-1.0, 1.0))
                for row in range(size)
                for column in range(row)
            ]
        wanted.append(_Covariance(name, size, slice(first, len(unknowns))))
    base = model.replace(**{cov.name: 1.0 for cov in wanted}).recursion_for(data.widths, None)

    def pack(values: Floats) -> tuple[Recursion, Floats, Floats]:
        params = base.flat_params[None].repeat(len(values), axis=0)
        for cov in wanted:
            start = int(base.flat_params[slots[cov.name]])
            entries = (
                values[:, cov.columns] if cov.size == 1 else cov.assemble(values).reshape(len(values), -1)
            )
            params[:, start : start + cov.size**2] = entries
        return base, params, base.flat_state[None]

    def parameters(values: Floats) -> dict[str, Any]:
        found = {cov.name: cov.assemble(values[None])[0] for cov in wanted}
        return {name: float(cov[0, 0]) if cov.size == 1 else cov for name, cov in found.items()}

    return Search(
        unknowns, parameters, lambda found: model.replace(**found), pack, gaussian=not model.noise_df
    )


def _correlation_prior(value: Floats) -> Floats:
    return np.log(0.75 * (1 - value**2))


def _state_scales(model: "Kalman", data: Data, readings: Floats) -> Floats:
    """For each state, the variance that would explain the steps of the first sensors that it reaches."""
    n, m = model.state_size(data.widths), model.observation_size
    transition, reach = (
        np.sqrt(np.mean(data[name] ** 2, axis=0)).reshape(rows, n)
        if data.widths[name]
        else np.abs(np.reshape(getattr(model, name), (rows, n)))
        for name, rows in (("F", n), ("H", m))
    )
    scales = np.full(n, np.inf)
    for _ in range(n):
        with np.errstate(divide="ignore", over="ignore"):
            scales = np.where(np.isinf(scales), (readings[:, None] / reach**2).min(axis=0), scales)
        if np.isfinite(scales).all():
            break
        reach = reach @ transition
    return np.where(np.isinf(scales), 1.0, scales)
