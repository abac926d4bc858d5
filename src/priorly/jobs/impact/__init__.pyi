from .job import impact as impact
from .results import Impact as Impact
