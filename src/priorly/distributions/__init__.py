"""Beliefs: immutable distributions, which also serve as the variables of a model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

from priorly.distributions.algebra import marginals  # noqa: E402, F401 (it registers the closed forms)
