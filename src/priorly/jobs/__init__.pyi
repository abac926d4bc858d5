from .estimation import estimate as estimate
from .estimation import thompson as thompson
from .studies import study as study
from .tracking import track as track
from .watching import watch as watch
