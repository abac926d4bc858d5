"""The size of a network and the structure of its curvature, from the size of the data and a memory budget."""

from priorly.errors import InputError
from priorly.nn.curvature import Curvature, Diagonal, DualCurvature, Full, Kronecker, bytes_needed
from priorly.nn.jacobian import Shapes, count_weights

# Rounds of training estimate the curvature from a sample of at most this many rows times outputs.
CURVATURE_SAMPLE = 4000
# The whole matrix is used while building and inverting it takes fewer operations than this.
_AFFORDABLE = 2.5e10


def hidden_sizes(rows: int, inputs: int, outputs: int) -> tuple[int, ...]:
    """Two layers, narrow enough for exact curvature unless the data can fill wider ones."""
    if inputs > 100 or outputs > 10:
        return (100,) if inputs > 100 else (100, 100)
    return (64, 64) if rows > 50_000 else (32, 32)


def choose_structure(shapes: Shapes, rows: int, memory: float) -> type[Curvature]:
    """`rows` counts each output of a row."""
    weights = count_weights(shapes)
    work: dict[type[Curvature], float] = {
        DualCurvature: 1.5 * rows**3 + 4 * rows**2 * sum(map(sum, shapes)),
        Full: 1.5 * weights**3 + min(rows, CURVATURE_SAMPLE) * weights**2,
    }
    exact = [kind for kind in sorted(work, key=work.__getitem__) if work[kind] < _AFFORDABLE]
    kinds: list[type[Curvature]] = [*exact, Kronecker, Diagonal]
    for kind in kinds:
        if bytes_needed(kind, shapes, rows) <= memory:
            return kind
    raise InputError(
        f"memory leaves {memory:.3g} bytes for each network, but {weights} weights need at least "
        f"{bytes_needed(Diagonal, shapes):.3g}; raise memory or give smaller hidden layers"
    )
