from .cohorts import *  # noqa: F403
from .conjugate import *  # noqa: F403
from .distributions import *  # noqa: F403
from .errors import *  # noqa: F403
from .inference import *  # noqa: F403
from .jobs.estimate import *  # noqa: F403
from .jobs.impact import *  # noqa: F403
from .jobs.study import *  # noqa: F403
from .jobs.track import *  # noqa: F403
from .jobs.watch import *  # noqa: F403
from .learners import *  # noqa: F403
from .sequential import *  # noqa: F403
from .statespace import *  # noqa: F403
from .storage import *  # noqa: F403

__version__: str
