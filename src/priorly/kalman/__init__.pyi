from .components import AR as AR
from .components import Level as Level
from .components import Regression as Regression
from .components import Season as Season
from .components import Trend as Trend
from .linear import Kalman as Kalman
from .structural import Structural as Structural
