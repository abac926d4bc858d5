"""The Kalman filter (1960), for any matrices."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np

from priorly._arrays import Floats, as_finite
from priorly.distributions import Normal
from priorly.distributions.base import Distribution
from priorly.errors import InputError, ModelError, PriorlyError
from priorly.sequential.data import Data
from priorly.sequential.definition import unknown_parameter
from priorly.sequential.fitting import Search
from priorly.sequential.recursion import Recursion, Shape, Widths
from priorly.sequential.unknowns import step_variance
from priorly.statespace.covariance_search import covariance_block, state_scales
from priorly.statespace.filter import FilterSetup, check_size, upper_factor
from priorly.statespace.kalman_step import IN_PARAMS, MATRICES, NUMBERS, step
from priorly.statespace.matrices import as_covariance, as_matrix, as_vector
from priorly.statespace.model import StateSpaceModel
from priorly.statespace.noises import check_noise, is_learned
from priorly.statespace.search import block_search
from priorly.statespace.stationary import stationary_covariance
from priorly.statespace.templates import MatrixTemplate, has_priors, nested, template_of

STATIONARY = "stationary"


@dataclasses.dataclass(frozen=True, eq=False)
class Kalman(StateSpaceModel):
    """z[t] = F z[t-1] + B u[t] + N(0, Q), and y[t] = H z[t] + N(0, R).

    A matrix with a leading time axis varies. Each can also be passed with the data, by its name, as
    in `live.update(y, R=r)`. A covariance may be a number (times the identity) or a diagonal, and may
    be singular. `fit` learns `Q` or `R` if it is left out, or is a prior on each of its variances, or is a
    diagonal with such entries. It also learns each entry of `F`, `H` or `B` that is a prior.

    Attributes:
        F: The transition. With a single number, the belief is scalar too.
        H: The sensors; by default each state is read.
        x0, P0: The prior, one step before the first observation. Without `P0`, or where its diagonal
            is infinite, the start is exactly diffuse. "stationary" is the covariance that F and Q lead to.
        noise_df: Makes the sensors' noise Student-t, with `R` as its squared scale.
    """

    inputs: ClassVar = ("u", *MATRICES)

    F: Any = 1.0
    H: Any = None
    Q: Any = None
    R: Any = None
    B: Any = None
    x0: Any = 0.0
    P0: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        fields = vars(self)
        fields["_templates"] = {}
        fields["_is_scalar"] = not (isinstance(self.F, list | tuple) or _shape_of(self.F))
        n = self._take("F", _square).shape[-1]
        if self._is_scalar and "F" not in self._templates:
            fields["F"] = self.F.item()
        fields["H"] = np.eye(n) if self.H is None else self.H
        fields["_sizes"] = n, self._take("H", lambda value: as_matrix(value, "H", None, n)).shape[-2]
        check_size(*self._sizes)
        fields["_controls"] = 0 if self.B is None else self._take("B", partial(self._checked, "B")).shape[-1]
        for name, size in zip("QR", self._sizes, strict=True):
            given = fields[name]
            fields[name] = check_noise(given, name, size) if is_learned(given) else self._checked(name, given)
        fields["x0"] = as_vector(self.x0, "x0", n)
        if isinstance(self.P0, str) and self.P0 != STATIONARY:
            raise InputError(f"P0 is {self.P0!r}, but must be a covariance or {STATIONARY!r}")
        if not isinstance(self.P0, str | None):
            fields["P0"] = as_covariance(self.P0, "P0", n, prior=True)

    _sizes: tuple[int, int] = dataclasses.field(init=False, repr=False)
    _controls: int = dataclasses.field(init=False, repr=False)
    _is_scalar: bool = dataclasses.field(init=False, repr=False)
    #: By name, the matrices that have priors among their entries.
    _templates: dict[str, MatrixTemplate] = dataclasses.field(init=False, repr=False)

    @property
    def observation_size(self) -> int:
        return self._sizes[1]

    def state_size(self, widths: Widths) -> int:
        return self._sizes[0]

    def state_shape(self, widths: Widths) -> Shape:
        return () if self._is_scalar else self._sizes[:1]

    def gain_shape(self, widths: Widths) -> Shape:
        return () if self._is_scalar and self._sizes[1] == 1 else super().gain_shape(widths)

    def complete_inputs(self, given: dict[str, Any], seen: int, count: int) -> dict[str, Any]:
        for name in MATRICES:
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

    def setup(self, widths: Widths) -> FilterSetup:
        n, controls = self._sizes[0], widths["u"]
        expected = widths["B"] // n if widths["B"] else self._controls
        if controls and not expected:
            raise InputError("u= needs a control matrix B")
        if controls not in (0, expected):
            raise InputError(f"u has {controls} entries per row, but B has {expected} columns")
        columns = np.cumsum(list(widths.values())).tolist()
        in_row = [columns[index + 1] if widths[name] else 0 for index, name in enumerate(MATRICES)]
        matrices = [np.empty(0) if widths[name] else self._constant(name) for name in MATRICES]
        starts = np.cumsum([NUMBERS, *(matrix.size for matrix in matrices[:-1])])
        params = np.concatenate([[controls, any(in_row)], in_row, starts, *matrices])
        return FilterSetup(step, params, self.x0, self._prior_covariance(widths))

    def search(self, data: Data) -> Search:
        if isinstance(self.P0, str):
            self._check_invariant(data.widths)
            return self._stationary_search(data)
        step_variances = np.array([step_variance(column) for column in data["y"].T])
        F, H = self._magnitudes(data)
        scales = {"Q": state_scales(F, H, step_variances), "R": step_variances}
        blocks = [
            template.block(is_scalar=template.numbers.size == 1 and (name != "F" or self._is_scalar))
            for name, template in self._templates.items()
            if not data.widths[name]
        ] + [
            covariance_block(name, getattr(self, name), scales[name], name == "Q" or not self.noise_df)
            for name in "QR"
            if is_learned(getattr(self, name)) and not data.widths[name]
        ]
        return block_search(
            self, data, blocks, lambda known: _places(known.recursion_for(data.widths, None).flat_params)
        )

    def belief(self, state: Mapping[str, Floats]) -> Distribution:
        belief: Any = super().belief(state)
        return Normal.unchecked(belief.mean[0], var=belief.var[0]) if self._is_scalar else belief

    def failure(self, index: int, row: Floats, state: Mapping[str, Floats]) -> PriorlyError:
        if np.isnan(row[self._sizes[1] :]).any():
            return InputError(f"row {index} lacks a control or a matrix entry; only y may be missing")
        if len(row) > self._sizes[1] + self._controls:
            error = super().failure(index, row, state)
            return type(error)(f"{error}, or the Q or R given for it is not a covariance")
        return super().failure(index, row, state)

    def _take(self, name: str, checked: Callable[[Any], Floats]) -> Floats:
        """Check F, H or B, and return its numbers."""
        fields = vars(self)
        if not has_priors(fields[name]):
            matrix = fields[name] = checked(fields[name])
            return matrix
        fields[name] = nested(fields[name])
        self._templates[name] = template_of(fields[name], name, checked)
        return self._templates[name].numbers

    def _constant(self, name: str) -> Floats:
        value = getattr(self, name)
        if name in self._templates or (name != "B" and is_learned(value)):
            raise unknown_parameter(self, name)
        return np.empty(0) if value is None else np.ravel(value[0] if np.ndim(value) == 3 else value)

    def _prior_covariance(self, widths: Widths) -> Floats:
        n = self._sizes[0]
        if not isinstance(self.P0, str):
            return np.diag(np.full(n, np.inf)) if self.P0 is None else self.P0
        self._check_invariant(widths)
        cov = stationary_covariance(self._constant("F").reshape(n, n), self._constant("Q").reshape(n, n))
        if np.isnan(cov).any():
            raise ModelError("P0 is 'stationary', but F has an eigenvalue whose size is 1 or more")
        return cov

    def _check_invariant(self, widths: Widths) -> None:
        if widths["F"] or widths["Q"]:
            raise ModelError("P0 is 'stationary', but F or Q varies over time")

    def _stationary_search(self, data: Data) -> Search:
        """The search from a certain start, with each candidate's own prior put in its place."""
        n, search = self._sizes[0], self.replace(P0=0.0).search(data)

        def pack(values: Floats) -> tuple[Recursion, Floats, Floats]:
            recursion, params, states = search.packed(values, data)
            places, states = _places(recursion.flat_params), states.repeat(len(values), axis=0)
            F, Q = (params[:, places[name] : places[name] + n * n].reshape(-1, n, n) for name in "FQ")
            cov, prior = stationary_covariance(F, Q), recursion.name_state(states)
            prior["factor"][...] = upper_factor(np.nan_to_num(cov))
            prior["mean"][np.isnan(cov[:, 0, 0])] = np.nan  # which fails the filter
            return recursion, params, states

        return dataclasses.replace(search, pack=pack, build=lambda found: self.replace(**found))

    def _magnitudes(self, data: Data) -> Iterator[Floats]:
        """The usual sizes of the entries of F, and then of H."""
        for name, rows in zip("FH", self._sizes, strict=True):
            if data.widths[name]:
                yield np.sqrt(np.mean(data[name] ** 2, axis=0)).reshape(rows, -1)
            else:
                entries = self._templates[name].numbers if name in self._templates else getattr(self, name)
                yield np.abs(np.reshape(entries, (rows, -1)))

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


def _shape_of(value: Any) -> Shape:
    return value.value_shape if isinstance(value, Distribution) else np.shape(value)


def _square(value: Any) -> Floats:
    transition = as_finite(value, "F")
    n = transition.shape[-1] if transition.ndim > 1 else 1
    check_size(n, 1)
    return as_matrix(transition, "F", n, n)


def _places(params: Floats) -> dict[str, int]:
    return {name: int(params[IN_PARAMS + index]) for index, name in enumerate(MATRICES)}
