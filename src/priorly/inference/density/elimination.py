"""Summing out discrete unknowns: variable elimination over plates (Obermeyer and others, 2019)."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Ints
from priorly.distributions.terms import describe
from priorly.errors import ModelError
from priorly.inference.autodiff.functions import Tensor, forward_algorithm, log_sum_exp
from priorly.inference.autodiff.tape import Tape

_MOST_CASES = 4096


class TangledLabelsError(ModelError):
    """The discrete variables cannot be summed out in time that is linear in the rows."""


class Potential(NamedTuple):
    """The log density of each row, for each joint value of some labels."""

    copies: dict[Any, Ints]  # of each label, that each row uses
    cases: dict[tuple[int, ...], Any]
    weights: Any = None  # of the rows, not yet applied


class Eliminated(NamedTuple):
    """`slots` has the axes (the label's value, those of the others, its copy)."""

    label: Any
    others: dict[Any, Ints]  # the copy of each that goes with each of its own
    slots: Ints
    filtered: Any = None  # of a chain: slots as (those of the others, path, step, state)
    transitions: Any = None


def joint_values(labels: Any) -> list[tuple[int, ...]]:
    if (count := math.prod(label.categories for label in labels)) > _MOST_CASES:
        raise TangledLabelsError(
            f"{' and '.join(map(describe, labels))} have {count:,} joint values, too many to sum"
        )
    return list(itertools.product(*(range(label.categories) for label in labels)))


def slots_of(tensor: Tensor) -> Ints:
    return tensor.slot() + np.arange(tensor.size).reshape(tensor.shape)


def eliminate(
    tape: Tape,
    potentials: list[Potential],
    counts: dict[Any, int],
    weights: dict[Any, Any],
    transitions: dict[Any, Any],
) -> tuple[Any, list[Eliminated]]:
    """The total log density, and the steps. `weights` holds those of the labels that count several times."""
    left, steps = list(dict.fromkeys(label for potential in potentials for label in potential.copies)), []

    def priority(label: Any) -> tuple[Any, ...]:
        scope = {other for own in potentials if label in own.copies for other in own.copies}
        return -counts[label], label.chained, math.prod(other.categories for other in scope)

    while left:
        left.remove(label := min(left, key=priority))
        own = [potential for potential in potentials if label in potential.copies]
        potentials = [potential for potential in potentials if label not in potential.copies]
        others = _companions(label, own, counts[label])
        joined = _joined(tape, label, list(others), own, counts[label], label in weights)
        step = Eliminated(label, others, slots_of(joined))
        if label.chained:
            totals, step = _sum_chain(joined, step, transitions[label], counts)
            others = {other: np.zeros(1, np.intp) for other in others}
        else:
            totals = log_sum_exp(joined)
        cases = {case: totals[case] if case else totals for case in joint_values(others)}
        potentials.append(Potential(others, cases, weights.get(label)))
        steps.append(step)
    return sum(
        np.sum(own.cases[()] * (1.0 if own.weights is None else own.weights)) for own in potentials
    ), steps


def _companions(label: Any, potentials: list[Potential], count: int) -> dict[Any, Ints]:
    others: dict[Any, Ints] = {}
    pairs = [(own.copies[label], other, copies) for own in potentials for other, copies in own.copies.items()]
    for ours, other, theirs in pairs:
        others.setdefault(other, np.zeros(count, np.intp))[ours] = theirs
    for ours, other, theirs in pairs:
        if not np.array_equal(others[other][ours], theirs):
            raise TangledLabelsError(f"one copy of {describe(label)} is tied to several of {describe(other)}")
    del others[label]
    return others


def _joined(
    tape: Tape, label: Any, others: list[Any], potentials: list[Potential], count: int, is_weighted: bool
) -> Tensor:
    scope, tables = [label, *others], []
    for copies, cases, weights in potentials:
        factor = 1.0 if weights is None or is_weighted else weights
        summed = {case: _by_copy(rows * factor, copies[label], count) for case, rows in cases.items()}
        tables.append(([scope.index(own) for own in copies], summed))
    totals = [
        Tensor.of(tape, sum(summed[tuple(case[axis] for axis in axes)] for axes, summed in tables))
        for case in joint_values(scope)
    ]
    return np.stack(totals).reshape(*(own.categories for own in scope), count)  # type: ignore[arg-type, return-value]


def _by_copy(rows: Any, copies: Ints, count: int) -> Any:
    """The sum over the rows of each copy."""
    each = len(copies) // count
    if np.array_equal(copies, np.arange(count).repeat(each)):
        return rows if each == 1 else np.sum(rows.reshape(count, each), 1)
    order, sizes = np.argsort(copies, kind="stable"), np.bincount(copies, minlength=count)
    index = np.full((count, sizes.max()), len(copies))  # which is a zero, after the rows
    index[copies[order], np.arange(len(copies)) - np.repeat(np.cumsum(sizes) - sizes, sizes)] = order
    return np.sum(np.concatenate([rows, np.zeros(1)])[index], 1)


def _sum_chain(
    joined: Tensor, step: Eliminated, transitions: Any, counts: dict[Any, int]
) -> tuple[Any, Eliminated]:
    if tied := [other for other in step.others if counts[other] > 1]:
        raise TangledLabelsError(
            f"the chain {describe(step.label)} is tied to {describe(tied[0])}, which has many copies"
        )
    paths, peaks = math.prod(step.label.batch_shape), log_sum_exp(joined)
    emissions, transitions = np.exp(joined - peaks), Tensor.of(joined.tape, transitions)
    totals, filtered = [], []
    for case in joint_values(step.others):
        passes = [forward_algorithm(emissions[:, *case, path::paths], transitions) for path in range(paths)]
        totals.append(sum(np.log(densities).sum() for densities, _ in passes) + peaks[*case, :].sum())
        filtered.append([slots_of(chances) for _, chances in passes])
    sizes = joined.shape[1:-1]
    slots = np.reshape(filtered, (*sizes, paths, -1, len(joined)))
    return np.stack(totals).reshape(*sizes, 1), step._replace(
        filtered=slots, transitions=slots_of(transitions)
    )
