from .estimation import estimate as estimate
from .studies import study as study
from .tracking import track as track
from .watching import watch as watch
