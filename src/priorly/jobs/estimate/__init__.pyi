from .job import estimate as estimate
from .job import thompson as thompson
from .results import Estimates as Estimates
