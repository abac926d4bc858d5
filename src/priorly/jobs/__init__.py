"""Whole jobs, from a table to a result. Each command is a thin layer over one of them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
