"""The roll call: which keys have stopped while the others go on.

It runs on a logical clock (Lamport 1978) that no row moves by more than two of its key's usual gaps. So
neither a false timestamp nor a pause of the whole stream makes a key overdue.
"""

import heapq
import math
from collections.abc import Mapping, Sequence

from priorly.streams.keys import Key

_FEWEST_TIMES = 32  # before a key is expected to go on
_PATIENCE, _LONGER = 10.0, 3.0  # times the mean gap, and times the longest
_FADING = 0.999  # of the longest gap, with each row


class Roll:
    """The queue holds each expected key once, under a deadline that may since have been put off."""

    def __init__(self, keys: Mapping[str, Key], clock: float = 0.0) -> None:
        self.keys, self.clock = keys, clock
        self._queue = sorted(
            (key.deadline, name) for name, key in keys.items() if key.deadline and not key.silent
        )

    def call(self, name: str, key: Key) -> Sequence[str]:
        """Note a key's newest row. Returns the keys that have now fallen silent."""
        mark, queued = key.mark, key.deadline and not key.silent
        key.silent = 0.0
        if mark.count == 1 and mark.ticks > 0:
            gap = mark.last - mark.before
            key.longest_gap = max(_FADING * key.longest_gap, gap)
            if mark.ticks >= _FEWEST_TIMES:
                usual = (mark.before - mark.first) / (mark.ticks - 1)
                self.clock = max(self.clock, key.heard + min(gap, 2.0 * usual))
                key.deadline = max(key.deadline, self.clock + _patience(key))
        key.heard = self.clock
        if key.deadline and not queued:
            key.deadline = max(key.deadline, self.clock + _patience(key))
            heapq.heappush(self._queue, (key.deadline, name))
        return self._overdue(mark.last) if self._queue and self._queue[0][0] < self.clock else ()

    def _overdue(self, time: float) -> list[str]:
        silent = []
        while self._queue and self._queue[0][0] < self.clock:
            name = heapq.heappop(self._queue)[1]
            key = self.keys[name]
            if key.deadline < self.clock:
                if time > key.mark.last + _patience(key):
                    key.silent = 1.0
                    silent.append(name)
                    continue
                key.deadline = self.clock + _patience(key)  # the others are still catching up with it
            heapq.heappush(self._queue, (key.deadline, name))
        return sorted(silent)


def _patience(key: Key) -> float:
    usual = key.mark.mean_gap
    return max(_LONGER * key.longest_gap, _PATIENCE * usual if usual < math.inf else 0.0)
