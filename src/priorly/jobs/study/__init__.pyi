from .job import study as study
from .results import Study as Study
