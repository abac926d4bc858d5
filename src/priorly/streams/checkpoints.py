"""A state file that one process owns, and that is written again as the stream moves on."""

import glob
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from priorly.errors import InputError, PriorlyError, StateFileError
from priorly.storage import FilePath, save
from priorly.streams.state import WatchState

_SHARE_OF_TIME = 0.1  # the most that saving a large state may take
_NAP_SECONDS = 0.1


@contextmanager
def owning(path: FilePath) -> Iterator[None]:
    """Keep other processes from the state file. The system lets go of it when this one dies."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file")
    lock = FileLock(target.with_name(f".{target.name}.lock"), blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise StateFileError(f"{path} is in use by another watch") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    try:
        # What `storage.replacing` was writing when an earlier owner was killed.
        for unfinished in target.parent.glob(f".{'[0-9a-f]' * 8}.{glob.escape(target.name)}"):
            unfinished.unlink()
        yield
    finally:
        lock.release()


class Checkpoints:
    """Saves `state` at most `seconds` after it changes. Change it only within `with checkpoints:`.

    If such a block fails, the state may be ahead of what was reported, so it is never saved again.
    """

    def __init__(
        self, state: WatchState, path: FilePath, seconds: float, warn: Callable[[str], None]
    ) -> None:
        self._state, self._path, self._seconds, self._warn = state, path, seconds, warn
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._changed = self._failing = False
        self._sound = True
        self._due = time.monotonic() + seconds
        threading.Thread(target=self._save_while_idle, daemon=True).start()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error is None:
                self._changed = bool(self._state.engine.keys)
                self._save_if_due()
            elif not isinstance(error, InputError):  # refused input changes nothing
                self._sound = False
        finally:
            self._lock.release()

    def save(self) -> None:
        with self._lock:
            self._save()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._save()

    def _save(self) -> None:
        if self._changed and self._sound:
            save(self._state, self._path)
            self._changed = False

    def _save_if_due(self) -> None:
        started = time.monotonic()
        if started < self._due or not self._changed or self._closed.is_set():
            return
        try:
            self._save()
            self._failing = False
        except PriorlyError as error:
            if not self._failing:
                self._warn(f"{error}. The last checkpoint is kept, and saving will be tried again")
            self._failing = True
        now = time.monotonic()
        self._due = now + max(self._seconds, (now - started) / _SHARE_OF_TIME)

    def _save_while_idle(self) -> None:
        while not self._closed.wait(min(max(self._due - time.monotonic(), _NAP_SECONDS), 60.0)):
            with self._lock:
                self._save_if_due()
