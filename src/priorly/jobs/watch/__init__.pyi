from .watcher import Watcher as Watcher
from .watcher import watch as watch
