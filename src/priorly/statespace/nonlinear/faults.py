"""Why a nonlinear step failed, as an error for the user."""

from collections.abc import Mapping

from priorly.errors import ModelError, NumericalError, PriorlyError
from priorly.statespace.kernels import nonlinear_system as system
from priorly.statespace.nonlinear.functions import UserFunction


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
        system.GAP_NOT_COVERED: ModelError(
            f"step {step} has a gap of {gap:g}, but f takes no dt and so covers only a gap of 1; "
            "define it as f(x, dt)"
        ),
        system.NOT_A_COVARIANCE: ModelError(f"Q failed at step {step}: what it returned is not a covariance"),
        system.NOISELESS: ModelError(f"step {step} has a reading without noise, which no particle can match"),
        system.NO_PARTICLE_FITS: NumericalError(f"the reading at step {step} is too far from every particle"),
    }.get(fault)
