"""The backward pass (de Jong's): the signal given all the data, and the case for an event at each row.

Each event is judged as if it alone were undecided: the pass gives the size that the data would
choose for it, and that size's variance.
"""

import math

from priorly._arrays import Floats
from priorly._numba.jit import lean
from priorly._numba.simd import (
    VECTOR,
    add_scaled,
    at,
    clear,
    copy,
    dot,
    fma,
    load,
    pointer,
    store,
    times,
    width,
)
from priorly.streams.forward.filtering import (
    COLUMNS,
    DISTURBANCE,
    GAP,
    HEAD,
    IS_SPIKE,
    LEVEL,
    LEVEL_DOUBT,
    LEVEL_JUMP,
    MEAN,
    SIGNAL_MEAN,
    SIGNAL_VAR,
    VAR,
    Belief,
    Y,
    belief_at,
    multiply,
    prepare_move,
)

# The columns of `findings`: a size and a variance for each kind of event, and then the signal's.
SPIKE, STEP, BEND, SIGNAL = range(4)


@lean
def look_back(
    theta: Floats,
    shapes: Floats,
    n: int,
    rows: Floats,
    loadings: Floats,
    work: Floats,
    predictions: Floats,
    links: Floats,
    signal_links: Floats,
    findings: Floats,
) -> None:
    """Takes what `sweep` left. Each row of `links` is replaced by the pull of later data on the states."""
    later = belief_at(pointer(work, VECTOR), n)  # the score and the information of the rows from here on
    stride, pull, information, product = later.stride, later.mean, later.cov, later.spare
    clear(pull, (n + 1) * stride + 8)
    for index in range(len(rows) - 1, -1, -1):
        row, out = at(pointer(rows, VECTOR), index * COLUMNS), pointer(findings[index], VECTOR)
        predicted, link = pointer(predictions[index], VECTOR), pointer(links[index], VECTOR)
        sensor = pointer(loadings[min(index, len(loadings) - 1)], VECTOR)
        multiply(information, link, n, stride, product)
        explained, variance = dot(product, link, 0, n), predicted[VAR]
        error = row[Y] - predicted[MEAN] - dot(pull, link, 0, n)
        noise, used = variance - predicted[SIGNAL_VAR], not (math.isnan(row[Y]) or row[IS_SPIKE])
        if used:
            weight = (1.0 + explained / variance) / variance
            out[0], out[1] = error / variance / weight, 1.0 / weight
            signal, doubt = row[Y] - noise * error / variance, noise * (1.0 - noise * weight)
            add_scaled(pull, error / variance, sensor, stride)
            for state in range(n):
                line, block = at(information, state * stride), 0
                first, second = weight * sensor[state] - product[state] / variance, -sensor[state] / variance
                while block < stride:
                    changed = fma(first, load(sensor, block), load(line, block))
                    store(line, block, fma(second, load(product, block), changed))
                    block += width(line)
        else:
            signal, doubt = predicted[MEAN] + dot(pull, link, 0, n), predicted[SIGNAL_VAR] - explained
            out[0], out[1] = error, max(variance - explained, 1e-9 * variance)
        if len(signal_links):
            signal_link = pointer(signal_links[index], VECTOR)
            multiply(information, signal_link, n, stride, product)
            signal = predicted[SIGNAL_MEAN] + dot(pull, signal_link, 0, n)
            doubt = predicted[SIGNAL_VAR] - dot(product, signal_link, 0, n)
        out[2 * SIGNAL], out[2 * SIGNAL + 1] = signal, max(doubt, 0.0)
        for state in range(2):
            known, allowed = max(information[state * (stride + 1)], 1e-100), row[LEVEL_DOUBT + 2 * state]
            out[2 * STEP + 2 * state] = row[LEVEL_JUMP + 2 * state] + pull[state] / known
            out[2 * STEP + 2 * state + 1] = max(1.0 / known - allowed, 1e-8 * allowed)
        copy(link, pull, stride)
        if later.gap[0] != row[GAP] + 1.0:
            prepare_move(later, pointer(theta, VECTOR), pointer(shapes, VECTOR), row[GAP])
        _move_back(later)


@lean
def _move_back(later: Belief) -> None:
    stride, kept, carried = later.stride, later.kept, later.carried
    block = 0
    while block < stride:
        for row in (LEVEL, DISTURBANCE):
            upper, lower = load(later.cov, row * stride + block), load(later.cov, (row + 1) * stride + block)
            store(later.cov, row * stride + block, times(kept[row], upper))
            store(
                later.cov, (row + 1) * stride + block, fma(carried[row], upper, times(kept[row + 1], lower))
            )
        block += width(kept)
    for row in range(later.n + 1):
        line = at(later.mean, row * stride)
        for state in range(0, HEAD, 2):
            line[state + 1] = carried[state] * line[state] + kept[state + 1] * line[state + 1]
            line[state] *= kept[state]
