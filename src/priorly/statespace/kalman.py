"""The Kalman filter, for any matrices."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from priorly._arrays import Floats, as_finite
from priorly._numba.jit import inlined, lean
from priorly._numba.simd import Pointer, at, copy, pointer
from priorly.distributions import Normal
from priorly.distributions.base import Distribution
from priorly.errors import InputError, ModelError, PriorlyError
from priorly.sequential.data import Data
from priorly.sequential.definition import unknown_parameter
from priorly.sequential.fitting import Search, is_unknown
from priorly.sequential.recursion import FAILED, Shape, Widths
from priorly.statespace.kalman_search import search_noises
from priorly.statespace.kernels.factors import cholesky
from priorly.statespace.kernels.filtering import cycle, note_sensors, survey
from priorly.statespace.kernels.workspace import HEADER, LOADED, SETTLED, Core, core_of
from priorly.statespace.matrices import as_covariance, as_matrix, as_vector
from priorly.statespace.model import StateSpaceModel, System, check_size

_MATRICES = ("F", "B", "H", "Q", "R")
# After the header: the number of controls, and whether any matrix varies. Then, for each matrix,
# where it starts in the row (or 0), and where in `params`.
_CONTROLS, _VARYING, _IN_ROW, _IN_PARAMS, _NUMBERS = (HEADER + slot for slot in (0, 1, 2, 7, 12))


@inlined
def step(params: Floats, work: Floats, row: Floats, out: Floats, lanes: tuple[int, ...], fixed: int) -> float:
    core, y = core_of(params, work, lanes, fixed), pointer(row, lanes)
    changed = params[_CONTROLS] != 0.0 or params[_VARYING] != 0.0 or not core.status[LOADED]
    if changed and not _load(core, pointer(params, lanes), y):
        return FAILED
    return cycle(core, params, y, pointer(out, lanes))


@lean
def _load(core: Core, params: Pointer, row: Pointer) -> bool:
    n, m, stride, controls = core.n, core.m, core.stride, int(params[_CONTROLS])
    for which in range(5):
        varies = params[_IN_ROW + which] != 0.0
        if not varies and core.status[LOADED] and which != 1:
            continue
        matrix = (
            at(row, int(params[_IN_ROW + which])) if varies else at(params, int(params[_IN_PARAMS + which]))
        )
        if varies and which != 1:
            core.status[SETTLED] = 0.0
        if which == 0:
            for entry in range(n * n):
                core.transition[entry % n * stride + entry // n] = matrix[entry]
            survey(core)
        elif which == 1:
            for state in range(n):
                shift = 0.0
                for control in range(controls):
                    shift += matrix[state * controls + control] * row[m + control]
                core.shift[state] = shift
                if math.isnan(shift):
                    return False
        elif which == 4:
            copy(core.sensor_cov, matrix, m * m)
        else:
            target = core.sensors if which == 2 else core.noise
            for line in range(m if which == 2 else n):
                copy(at(target, line * stride), at(matrix, line * n), n)
            if which == 3 and not cholesky(core.noise, n, stride, core.spare):
                return False
        if which == 2 or which == 4:
            note_sensors(core)
    core.status[LOADED] = 1.0
    return True


@dataclasses.dataclass(frozen=True, eq=False)
class Kalman(StateSpaceModel):
    """z[t] = F z[t-1] + B u[t] + N(0, Q), and y[t] = H z[t] + N(0, R).

    A matrix with a leading time axis varies. Each can also be passed with the data, by its name, as
    in `live.update(y, R=r)`. A covariance may be a number (times the identity) or a diagonal, and may
    be singular. `fit` learns `Q` or `R` if it is left out, or is a prior on each of its variances.

    Attributes:
        F: The transition. With a single number, the belief is scalar too.
        H: The sensors; by default each state is read.
        x0, P0: The prior, one step before the first observation. Without `P0`, or where its diagonal
            is infinite, the start is exactly diffuse.
        noise_df: Makes the sensors' noise Student-t, with `R` as its squared scale.
    """

    inputs: ClassVar = ("u", *_MATRICES)

    F: Any = 1.0
    H: Any = None
    Q: Any = None
    R: Any = None
    B: Any = None
    x0: Any = 0.0
    P0: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        fields, transition = vars(self), as_finite(self.F, "F")
        n = transition.shape[-1] if transition.ndim > 1 else 1
        check_size(n, 1)
        fields["F"] = as_matrix(transition, "F", n, n) if transition.ndim else float(transition)
        fields["H"] = as_matrix(np.eye(n) if self.H is None else self.H, "H", None, n)
        fields["_sizes"] = n, self.H.shape[-2]
        check_size(*self._sizes)
        for name in ("B", "Q", "R"):
            if fields[name] is not None and not (name != "B" and is_unknown(fields[name])):
                fields[name] = self._checked(name, fields[name])
        fields["x0"] = as_vector(self.x0, "x0", n)
        fields["P0"] = None if self.P0 is None else as_covariance(self.P0, "P0", n, prior=True)

    _sizes: tuple[int, int] = dataclasses.field(init=False, repr=False)

    @property
    def observation_size(self) -> int:
        return self._sizes[1]

    def state_size(self, widths: Widths) -> int:
        return self._sizes[0]

    def state_shape(self, widths: Widths) -> Shape:
        return () if isinstance(self.F, float) else self._sizes[:1]

    def gain_shape(self, widths: Widths) -> Shape:
        return () if isinstance(self.F, float) and self._sizes[1] == 1 else super().gain_shape(widths)

    def complete_inputs(self, given: dict[str, Any], seen: int, count: int) -> dict[str, Any]:
        for name in _MATRICES:
            own = getattr(self, name)
            if name in given:
                given[name] = self._per_row(name, given[name])
            elif isinstance(own, np.ndarray) and own.ndim == 3:
                if seen + count > len(own):
                    raise InputError(
                        f"{name} covers {len(own)} steps; pass {name}= for those up to {seen + count}"
                    )
                given[name] = own[seen : seen + count]
        if "u" in given:
            given["u"] = as_finite(given["u"], "u")
        elif self.B is not None or "B" in given:
            raise InputError("the model has a control matrix B, so it needs the controls, u=")
        return given

    def future_inputs(self, widths: Widths, count: int) -> dict[str, Any]:
        return {"u": np.zeros((count, widths["u"]))} if widths["u"] else {}

    def system(self, widths: Widths) -> System:
        n, controls = self._sizes[0], widths["u"]
        expected = widths["B"] // n if widths["B"] else 0 if self.B is None else self.B.shape[-1]
        if controls and not expected:
            raise InputError("u= needs a control matrix B")
        if controls not in (0, expected):
            raise InputError(f"u has {controls} entries per row, but B has {expected} columns")
        columns = np.cumsum(list(widths.values())).tolist()
        in_row = [columns[index + 1] if widths[name] else 0 for index, name in enumerate(_MATRICES)]
        matrices = [np.empty(0) if widths[name] else self._constant(name) for name in _MATRICES]
        starts = np.cumsum([_NUMBERS, *(matrix.size for matrix in matrices[:-1])])
        params = np.concatenate([[controls, any(in_row)], in_row, starts, *matrices])
        return System(step, params, self.x0, np.diag(np.full(n, np.inf)) if self.P0 is None else self.P0)

    def search(self, data: Data) -> Search:
        return search_noises(self, data, {"Q": _IN_PARAMS + 3, "R": _IN_PARAMS + 4})

    def belief(self, state: Mapping[str, Floats]) -> Distribution:
        belief: Any = super().belief(state)
        return Normal.unchecked(belief.mean[0], var=belief.var[0]) if isinstance(self.F, float) else belief

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        if np.isnan(row[self._sizes[1] :]).any():
            return InputError(f"row {index} lacks a control or a matrix entry; only y may be missing")
        if len(row) > self._sizes[1] + (0 if self.B is None else self.B.shape[-1]):
            error = super().failure(index, row, state)
            return type(error)(f"{error}, or the Q or R given for it is not a covariance")
        return super().failure(index, row, state)

    def _constant(self, name: str) -> Floats:
        value = getattr(self, name)
        if name != "B" and is_unknown(value):
            raise unknown_parameter(self, name)
        return np.empty(0) if value is None else np.ravel(value[0] if np.ndim(value) == 3 else value)

    def _checked(self, name: str, value: Any) -> Floats:
        n, m = self._sizes
        if name in "QR":
            cov = as_covariance(value, name, n if name == "Q" else m)
            if name == "R" and self.noise_df and np.any(cov * (1 - np.eye(m))):
                raise ModelError("noise_df needs independent sensors, but R is not diagonal")
            return cov
        if name == "B" and np.ndim(value) == 0:
            value = value * np.eye(n)
        return as_matrix(value, name, m if name == "H" else n, None if name == "B" else n)

    def _per_row(self, name: str, values: Any) -> Floats:
        """One matrix per row of data, from any of the forms that the constructor takes."""
        stack, (n, m) = as_finite(values, name), self._sizes
        if not len(stack.shape) or stack.ndim > 3:
            raise InputError(f"{name}= must hold one value per observation")
        if stack.ndim < 3 and name in "QR":
            size = n if name == "Q" else m
            if stack.shape[1:] not in ((), (size,)):
                raise InputError(f"{name}= has the shape {stack.shape}, but must be (time, {size}, {size})")
            stack = stack.reshape(len(stack), -1, 1) * np.eye(size)
        elif stack.ndim < 3:
            stack = stack.reshape((len(stack), -1, 1) if n == 1 or name == "B" else (len(stack), 1, -1))
        return self._checked(name, stack) if len(stack) else stack
