from .checks import Consistency as Consistency
from .checks import consistency as consistency
from .continuous import Motion as Motion
from .live import TimedLive as TimedLive
from .nonlinear import NonlinearKalman as NonlinearKalman
from .pictures import plot_path as plot_path
from .sensors import Sensor as Sensor
