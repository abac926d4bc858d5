"""The exceptions and warnings that Priorly raises on purpose."""

__all__ = [
    "ConvergenceWarning",
    "InputError",
    "ModelError",
    "NumericalError",
    "PriorlyError",
    "StateFileError",
    "UndefinedError",
]


class PriorlyError(Exception):
    """Base class. The message names the cause and is fit to show to a user."""


class InputError(PriorlyError, ValueError):
    """An argument, a value or a file cannot be used."""


class ModelError(PriorlyError, ValueError):
    """The model, as stated, cannot do what was asked."""


class UndefinedError(PriorlyError, AttributeError):
    """This model or distribution does not define the requested quantity."""


class NumericalError(PriorlyError, ArithmeticError):
    """A computation left the range in which it is valid."""


class StateFileError(InputError):
    """A saved file is damaged, foreign or from a newer release."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it converged."""
