"""A nonlinear model as the numbers that `system` describes, and a step's fault as an error."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from priorly._arrays import Floats
from priorly.errors import ModelError, NumericalError, PriorlyError
from priorly.sequential.recursion import Widths
from priorly.statespace.kernels import nonlinear_system as system
from priorly.statespace.noises import as_full
from priorly.statespace.nonlinear.functions import UserFunction, sensor_roles

if TYPE_CHECKING:
    from priorly.statespace.nonlinear.model import NonlinearKalman

_DIFFERENCE_STEP = 1e-4  # in sds, for the extended filter without a Jacobian


def packed(model: "NonlinearKalman", functions: Mapping[str, UserFunction], widths: Widths) -> Floats:
    n, extended = len(model.P0), model.method == "extended"
    head = {
        system.SIZE: n,
        system.CONTROLS: widths["u"],
        system.NOISE_IN_ROW: widths["R"],
        system.TAKES_GAP: "dt" in functions["f"].arguments,
        system.NOISE_READS_STATE: "Q" in functions and "x" in functions["Q"].arguments,
        system.SENSOR_COUNT: len(model.slots),
        system.EXTENDED: extended,
        system.SPREAD: _DIFFERENCE_STEP if extended else model.alpha * math.sqrt(n + model.kappa),
        system.KAPPA_SHARE: model.kappa / (n + model.kappa),
        system.BETA: model.beta,
        system.SEED: model.seed,
        system.PARTICLES: model.particles,
    }
    sizes, matrices = dict.fromkeys(("Q", "f", "f_jacobian"), 0), np.zeros((model.observation_size, n))
    for name, slot in model.slots.items():
        matrices[slot.columns] = 0.0 if callable(slot.sensor.H) else slot.sensor.H
        sizes |= dict.fromkeys(sensor_roles(name), slot.size)
    parts: list[Any] = [
        [head[index] for index in sorted(head)],
        as_full(0.0 if callable(model.Q) else model.Q, n),
        model.sensor_cov(widths),
        model.angle_mask,
        matrices,
        [functions[role].entry if role in functions else [0, 0, size] for role, size in sizes.items()],
    ]
    return np.concatenate([np.ravel(part) for part in parts])


def fault_error(
    fault: float, functions: Mapping[str, UserFunction], step: int, gap: float
) -> PriorlyError | None:
    """None if the step failed for a reason that the linear filter knows too."""
    for role, function in functions.items():
        if fault in function.faults:
            return function.faults.pop(fault).error(role, f"at step {step}")
    if fault < 0:
        return ModelError(f"a function failed at step {step}")
    return {
        system.NOT_A_STEP: ModelError(
            f"step {step} has a gap of {gap:g}, but f takes no dt and so covers only a gap of 1; "
            "define it as f(x, dt)"
        ),
        system.NOT_A_COVARIANCE: ModelError(f"Q failed at step {step}: what it returned is not a covariance"),
        system.NOISELESS: ModelError(f"step {step} has a reading without noise, which no particle can match"),
        system.NO_PARTICLE_FITS: NumericalError(f"the reading at step {step} is too far from every particle"),
    }.get(fault)
