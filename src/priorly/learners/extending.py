"""What a learner that is written outside the package needs besides `SequenceModel` and `Recursion`."""

from priorly._numba.jit import jitable
from priorly.sequential.recursion import FAILED
from priorly.sequential.simulation import draw_bernoulli, draw_normal

__all__ = ["FAILED", "draw_bernoulli", "draw_normal", "jitable"]
