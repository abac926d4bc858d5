from .job import track as track
from .results import Tracking as Tracking
