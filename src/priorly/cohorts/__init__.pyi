from .observer import Observer as Observer
from .priors import LogitNormal as LogitNormal
from .recovery import recover as recover
from .responses import GaussianReport as GaussianReport
from .responses import Softmax as Softmax
from .responses import UnitSquareSigmoid as UnitSquareSigmoid
from .selection import select_models as select_models
