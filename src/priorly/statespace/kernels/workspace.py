"""Where the square-root filter keeps its numbers.

The belief is z = mean + factor' x + diffuse' d, with x standard normal and d flat: each row is the
effect of one independent source of doubt. `factor` is upper triangular. Rows are `stride` long.
Columns past the n-th ride along through every rotation, which is all that the smoother needs.
"""

from typing import NamedTuple

from priorly._arrays import Floats
from priorly._numba.jit import inlined
from priorly._numba.simd import WIDTH, Pointer, at, padded, pointer

# The start of `params`. A model's own numbers follow.
STATES, SENSORS, STRIDE, REPORT, NOISE_DF, HEADER = range(6)

# What a step writes to `out`.
NOTHING, COVARIANCE, VARIANCE, PREDICTION = range(4)

# `status`: the first entries are saved with the state, and the rest start at zero.
SAVED_STATUS = ("is_diffuse", "diffuse_evidence", "settled", "spread", "rejected", "time", "gap")
IS_DIFFUSE, DIFFUSE_EVIDENCE, SETTLED, SPREAD, REJECTED, TIME, GAP = range(7)
LOADED, CORRELATED, WHITENED, GAINS_KEPT, NOISE_GIVEN = range(7, 12)
_STATUS_SIZE = 16


class Core(NamedTuple):
    n: int
    m: int
    stride: int
    mean: Pointer
    factor: Pointer
    diffuse: Pointer
    status: Pointer
    # The system, which a model fills in: z <- F z + shift + noise' x, and y = H z + N(0, R).
    transition: Pointer  # F', in rows
    noise: Pointer  # upper triangular, with no negative diagonal entry
    shift: Pointer
    sensors: Pointer  # H
    sensor_cov: Pointer  # R, m by m
    # Working rows.
    moved: Pointer  # n + m rows; after a step, the sources that it left behind
    before: Pointer  # n rows
    cov: Pointer  # n + 1 rows
    spare: Pointer  # 1 row
    white_sensors: Pointer  # m rows: combinations of the sensors with independent noise
    gains: Pointer  # m rows, one for each of those
    joint_gains: Pointer  # m rows
    # Working numbers.
    effects: Pointer  # 3 n + 2 m n
    bands: Pointer  # 3 n
    sensor_factor: Pointer  # m by m
    readings: Pointer  # 5 m
    extra: Pointer  # the model's own scratch


def row_length(columns: int) -> int:
    """Padded to whole vectors. A multiple of 128 would put a column's entries in the same few cache sets."""
    length = padded(columns)
    return length + WIDTH * (length % 128 == 0)


def work_size(n: int, m: int, stride: int) -> int:
    """How many numbers a core takes, its state included."""
    return (7 * n + 5 * m + 4) * stride + _STATUS_SIZE + 6 * n + 2 * m * n + 2 * m * m + 5 * m


def fixed_sizes(n: int, m: int) -> int:
    """Small sizes are compiled in, which unrolls the loops and makes every address a constant."""
    return n + 8 * m * (m <= 2) if n <= 4 else 0


@inlined
def core_of(params: Floats, work: Floats, lanes: tuple[int, ...], fixed: int) -> Core:
    """`fixed` holds the sizes that are compiled in, from `fixed_sizes`, or is 0."""
    n = fixed % 8 if fixed else int(params[STATES])
    m = fixed // 8 if fixed >= 8 else int(params[SENSORS])
    stride = n if fixed else int(params[STRIDE])
    mean = pointer(work, lanes)
    status = at(mean, (2 * n + 1) * stride)
    rows = at(status, _STATUS_SIZE)
    moved = at(rows, (4 * n + 3) * stride)
    sensors = at(moved, (n + m) * stride)
    effects = at(sensors, 4 * m * stride)
    sensor_cov = at(effects, 6 * n + 2 * m * n)
    return Core(
        n=n,
        m=m,
        stride=stride,
        mean=mean,
        factor=at(mean, stride),
        diffuse=at(mean, (n + 1) * stride),
        status=status,
        transition=rows,
        noise=at(rows, n * stride),
        shift=at(rows, 2 * n * stride),
        sensors=sensors,
        sensor_cov=sensor_cov,
        moved=moved,
        before=at(rows, (2 * n + 1) * stride),
        cov=at(rows, (3 * n + 1) * stride),
        spare=at(rows, (4 * n + 2) * stride),
        white_sensors=at(sensors, m * stride),
        gains=at(sensors, 2 * m * stride),
        joint_gains=at(sensors, 3 * m * stride),
        effects=effects,
        bands=at(effects, 3 * n + 2 * m * n),
        sensor_factor=at(sensor_cov, m * m),
        readings=at(sensor_cov, 2 * m * m),
        extra=at(sensor_cov, 2 * m * m + 5 * m),
    )
