"""A state file that one process owns, and that is written again as the stream moves on."""

import glob
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from priorly.errors import InputError, PriorlyError, StateFileError
from priorly.storage import FilePath, save
from priorly.streams.engine import Engine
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
    """Saves `engine` about `seconds` after it changes. Change it only within `with checkpoints:`.

    If such a block fails, the state may be ahead of what was reported, so it is never saved again.
    Rows wait while the state is copied, but not while a thread writes the copy to the disk.
    """

    def __init__(self, engine: Engine, path: FilePath, seconds: float, warn: Callable[[str], None]) -> None:
        self._engine, self._path, self._seconds, self._warn = engine, path, seconds, warn
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._writer: threading.Thread | None = None
        self._changed = self._failing = False
        self._sound = True
        self._due = time.monotonic() + seconds
        threading.Thread(target=self._save_while_idle, daemon=True).start()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            if error is None:
                self._changed = bool(self._engine.keys)
                self._save_if_due()
            elif not isinstance(error, InputError):  # refused input changes nothing
                self._sound = False
        finally:
            self._lock.release()

    def save(self) -> None:
        with self._lock:
            if self._writer:
                self._writer.join()
            if self._changed and self._sound:
                save(WatchState(self._engine), self._path)
                self._changed = False

    def close(self) -> None:
        self._closed.set()
        self.save()

    def _save_if_due(self) -> None:
        started = time.monotonic()
        if started < self._due or not (self._changed and self._sound) or self._closed.is_set():
            return
        state = WatchState(self._engine)
        self._changed, self._due = False, math.inf
        self._writer = threading.Thread(target=self._write, args=(state, started), daemon=True)
        self._writer.start()
        if not self._seconds:
            self._writer.join()

    def _write(self, state: WatchState, started: float) -> None:
        try:
            save(state, self._path)
            self._failing = False
        except (PriorlyError, MemoryError) as error:
            self._changed, warned, self._failing = True, self._failing, True
            if not warned:
                cause = str(error) or f"there is no memory left to write {self._path}"
                self._warn(f"{cause}. The last checkpoint is kept, and saving will be tried again")
        finally:
            now = time.monotonic()
            self._due = now + (self._seconds and max(self._seconds, (now - started) / _SHARE_OF_TIME))

    def _save_while_idle(self) -> None:
        while not self._closed.wait(_NAP_SECONDS):
            with self._lock:
                self._save_if_due()
