"""A named time zone's offsets from UTC, and whether a series keeps to its clock."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from priorly._arrays import Ints
from priorly.tables.notation.times import DAY, HOUR, SECOND


def offsets_at(times: Ints, zone: str) -> Ints:
    """Seconds ahead of UTC. Each day is looked up once, unless the offset changes in it."""
    days, day_of = np.unique(times // DAY, return_inverse=True)
    offsets, later = (_look_up(one, zone)[day_of] for one in (days * DAY, (days + 1) * DAY - SECOND))
    changing = offsets != later
    offsets[changing] = _look_up(times[changing], zone)
    return offsets


def _look_up(times: Ints, zone: str) -> Ints:
    rules = ZoneInfo(zone)
    moments = (datetime.fromtimestamp(time // SECOND, UTC).astimezone(rules) for time in times.tolist())
    return np.array(
        [offset.total_seconds() if (offset := moment.utcoffset()) else 0 for moment in moments], np.int64
    )


def on_local_clock(times: Ints, step: int, zone: str) -> bool:
    """Whether times without an offset skip or repeat an hour where the zone does, or keep to its hours."""
    offsets = offsets_at(times, zone) * SECOND
    local = times + offsets
    if len(np.unique(times % DAY // step)) < len(np.unique(local % DAY // step)):
        return True
    gaps = np.diff(times)
    for row in np.flatnonzero(np.diff(offsets)):
        change = offsets[row + 1] - offsets[row]
        near = gaps[slice(*np.searchsorted(times, local[row] + np.array([-2, 2]) * HOUR))]
        if (near == (step + change if change > 0 else 0)).any():
            return True
    return False
