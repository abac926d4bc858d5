"""The options of `infer`, which a posterior keeps for its updates."""

from dataclasses import dataclass

from priorly.errors import InputError

METHODS = ("auto", "sample", "laplace", "variational")


@dataclass(frozen=True)
class InferenceSettings:
    seed: int = 0
    intervals: str = "corrected"
    tolerance: float = 1e-3
    max_iterations: int = 2000
    method: str = "auto"

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method is {self.method!r}, but must be one of {', '.join(map(repr, METHODS))}")
        if self.intervals not in ("corrected", "mean-field"):
            raise InputError(f"intervals is {self.intervals!r}, but must be 'corrected' or 'mean-field'")
        if not self.tolerance >= 0:
            raise InputError(f"tolerance is {self.tolerance!r}, but must be zero or positive")
        if not self.max_iterations >= 1:
            raise InputError(f"max_iterations is {self.max_iterations!r}, but must be 1 or more")
        if self.seed < 0:
            raise InputError(f"seed is {self.seed!r}, but must be 0 or more")
