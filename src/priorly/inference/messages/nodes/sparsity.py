"""The precision matrix of a block of Gaussians: many entries that barely touch, and a dense border.

Only the slots that some factor uses are stored, of the precision and of the covariance alike, so time and
memory are linear in the number of groups or steps. The border is solved through its Schur complement.
"""

from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats, Ints


class NewtonSolve(NamedTuple):
    step: Floats  # the precision's inverse times the gradient
    cov: Floats
    log_determinant: Floats  # of the precision; NaN if it is not positive definite
    influence: Floats  # how the inner entries fall when the border rises
    border: Floats  # its covariance


def invert(matrices: Floats) -> tuple[Any, Any]:
    """The inverses and the log determinants, which are NaN where a matrix is not positive definite."""
    if matrices.shape[-1] <= 1:
        return 1 / matrices, np.log(np.where(matrices > 0, matrices, np.nan)).sum(axis=(-2, -1))
    units = np.sqrt(np.diagonal(matrices, 0, -2, -1))
    scales = units[..., None] * units[..., None, :]
    scaled = (matrices + matrices.mT) / (2 * scales)
    sign, log = np.linalg.slogdet(scaled)
    valid = (sign > 0) & np.isfinite(log)
    inverses = np.linalg.inv(
        scaled if valid.all() else np.where(valid[..., None, None], scaled, np.eye(scaled.shape[-1]))
    )
    inflation = np.diagonal(inverses, 0, -2, -1)
    valid &= (inflation.min(axis=-1) > 0) & (inflation.max(axis=-1) < 1e14)
    return (inverses + inverses.mT) / (2 * scales), np.where(
        valid, log + 2 * np.log(units).sum(axis=-1), np.nan
    )


class BlockDiagonal:
    """Inner entries in `count` groups of `width` places. Entries of different groups do not touch."""

    def __init__(self, count: int, width: int, spare: Ints) -> None:
        self.count, self.width = count, width
        self.length, self.size = count * width, count * width * width
        self._padding = self.slots(spare, spare)  # places that no entry fills

    def slots(self, first: Ints, second: Ints) -> Any:
        return first * self.width + second % self.width

    def _matrices(self, precision: Floats) -> Floats:
        if len(self._padding):
            precision = precision.copy()
            precision[:, self._padding] = 1.0
        return precision.reshape(len(precision), self.count, self.width, self.width)

    def _grouped(self, columns: Floats) -> Floats:
        return columns.reshape(len(columns), self.count, self.width, columns.shape[-1])

    def solve(self, precision: Floats, columns: Floats) -> tuple[Any, Any, Any]:
        """The inverse times the columns, the stored slots of the inverse, and the log determinant."""
        cov, log = invert(self._matrices(precision))
        solved = cov * self._grouped(columns) if self.width == 1 else cov @ self._grouped(columns)
        return solved.reshape(columns.shape), cov.reshape(len(cov), -1), log.sum(axis=1)

    def slots_of_product(self, left: Floats, right: Floats) -> Any:
        """Those of `left @ right.T`."""
        if self.width == 1:
            return np.einsum("wek,wek->we", left, right)
        return (self._grouped(left) @ self._grouped(right).mT).reshape(len(left), -1)

    def noise(self, precision: Floats, rng: np.random.Generator, count: int) -> Any:
        """Columns whose covariance is the precision."""
        matrices = self._matrices(precision)
        root = np.linalg.cholesky((matrices + matrices.mT) / 2)
        return (root @ rng.standard_normal((*root.shape[:3], count))).reshape(len(root), self.length, count)


class SparsityPattern:
    """Slots: those of the inner entries, inner by border, border by border, and one that is ignored."""

    def __init__(self, inner: Any, places: Ints) -> None:
        """`places` orders the entries: those below `inner.length` are inner, the rest are the border."""
        self.inner, self.places = inner, places
        self.length = inner.length if inner else 0
        self.width = int((places >= self.length).sum())
        self._across = inner.size if inner else 0
        self._border = self._across + self.length * self.width
        self.size = self._border + self.width**2

    @property
    def cost(self) -> float:
        inner = self.length * (1 + self.width) * (self.inner.effort if hasattr(self.inner, "effort") else 1)
        return float(inner + self.size + self.width**3 / 20)

    def slots(self, first: Ints, second: Ints) -> Any:
        """For pairs of entries. The entry after the last stands for none."""
        places = np.append(self.places, -1)
        first, second = places[first], places[second]
        low, high = np.minimum(first, second), np.maximum(first, second)
        slots = self._border + (first - self.length) * self.width + second - self.length
        if self.inner:
            across = self._across + low * self.width + high - self.length
            slots = np.where(
                high < self.length,
                self.inner.slots(first, second),
                np.where(low < self.length, across, slots),
            )
        return np.where(low < 0, self.size, slots)

    def solve(self, precision: Floats, gradient: Floats) -> NewtonSolve:
        """Each pair of different entries has added twice its share to one slot, or once to each of two."""
        worlds = len(precision)
        border = precision[:, self._border : self.size].reshape(worlds, self.width, self.width)
        cov = np.zeros((worlds, self.size + 1))
        if not self.inner:
            border, log = invert(border)
            cov[:, :-1] = border.reshape(worlds, -1)
            return NewtonSolve(
                (border @ gradient[..., None])[..., 0], cov, log, np.zeros((worlds, 0, self.width)), border
            )
        placed = np.zeros((worlds, self.length + self.width, 1))
        placed[:, self.places, 0] = gradient
        across = precision[:, self._across : self._border].reshape(worlds, self.length, self.width) / 2
        columns = np.concatenate([placed[:, : self.length], across], axis=2)
        solved, cov[:, : self._across], log = self.inner.solve(precision[:, : self._across], columns)
        influence = solved[..., 1:]
        placed[:, self.length :] -= influence.mT @ placed[:, : self.length]
        placed[:, : self.length] = solved[..., :1]
        if self.width:
            border, border_log = invert((border + border.mT) / 2 - across.mT @ influence)
            placed[:, self.length :] = border @ placed[:, self.length :]
            placed[:, : self.length] -= influence @ placed[:, self.length :]
            shared, log = influence @ border, log + border_log
            cov[:, : self._across] += self.inner.slots_of_product(shared, influence)
            cov[:, self._across : self._border] = -shared.reshape(worlds, -1)
            cov[:, self._border : -1] = border.reshape(worlds, -1)
        return NewtonSolve(placed[:, self.places, 0], cov, log, influence, border)

    def deviations(self, precision: Floats, rng: np.random.Generator, count: int) -> Any:
        """`count` draws about the mean in each world, as (world, entry, draw)."""
        worlds = len(precision)
        solution = self.solve(precision, np.zeros((worlds, len(self.places))))
        border = np.linalg.cholesky(solution.border) @ rng.standard_normal((worlds, self.width, count))
        if not self.inner:
            return border
        own = precision[:, : self._across]
        inner = self.inner.solve(own, self.inner.noise(own, rng, count))[0] - solution.influence @ border
        return np.concatenate([inner, border], axis=1)[:, self.places]

    def covariance(self, precision: Floats, entries: Ints) -> Any:
        """Among some entries, whether it is stored or not."""
        worlds, places = len(precision), self.places[entries]
        solution = self.solve(precision, np.zeros((worlds, len(self.places))))
        identity = np.broadcast_to(np.eye(self.width), (worlds, self.width, self.width))
        loads = np.concatenate([-solution.influence, identity], axis=1)[:, places]
        cov = loads @ solution.border @ loads.mT
        if len(inner := np.flatnonzero(places < self.length)):
            units = np.zeros((worlds, self.length, len(inner)))
            units[:, places[inner], np.arange(len(inner))] = 1.0
            cov[:, inner[:, None], inner] += self.inner.solve(precision[:, : self._across], units)[0][
                :, places[inner]
            ]
        return (cov + cov.mT) / 2


def dense(size: int) -> SparsityPattern:
    return SparsityPattern(None, np.arange(size))


def grouped(labels: Ints, size: int, entries: Ints) -> SparsityPattern:
    """`entries` are inner, in the groups that `labels` number from 0."""
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    width, rank = int(counts.max()), np.empty(len(labels), np.int64)
    rank[order] = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    places = labels * width + rank
    filled = np.zeros(len(counts) * width, bool)
    filled[places] = True
    return bordered(BlockDiagonal(len(counts), width, np.flatnonzero(~filled)), size, entries, places)


def bordered(inner: Any, size: int, entries: Ints, places: Ints) -> SparsityPattern:
    every = np.full(size, -1)
    every[entries] = places
    every[every < 0] = inner.length + np.arange(size - len(entries))
    return SparsityPattern(inner, every)
