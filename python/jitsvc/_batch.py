"""A supervised batch over files, which the `jitsvc` command runs in processes of its own."""

import _thread
import collections
import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _library as lib
from ._job import Opened, Results
from ._library import Error, Handle, c

PROGRESS, DONE, SKIPPED, FAILED, WARNING, NOTE, END = range(7)
POLL_SECONDS = 0.1


class Progress(NamedTuple):
    """Counts of inputs, which are all 0 until they have been listed."""

    done: int = 0
    skipped: int = 0
    failed: int = 0
    pending: int = 0
    seconds: float = 0.0

    @property
    def total(self) -> int:
        return self.done + self.skipped + self.failed + self.pending


def _column(title: str, cells: tuple[str, ...]) -> np.ndarray:
    if title in ("page", "t", "z", "c"):
        return np.array(cells, np.int64)
    if "." not in title:  # a path, or a field of its name
        return np.array(cells, object)
    for kind in (int, float):
        try:
            return np.array([kind(cell or "nan") for cell in cells])
        except ValueError:
            continue
    return np.array([complex(cell or "nan") for cell in cells])


class Result(NamedTuple):
    """What became of one input."""

    input: str
    status: Literal["done", "skipped", "failed"]
    outputs: list[str]
    error: str | None
    reason: str | None  # why it was skipped
    csv: dict[str, str]  # its rows of each table, with the titles; a lone [table] is "table"

    @property
    def tables(self) -> dict[str, Results]:
        """Its rows of each table, as columns."""
        import csv
        import io

        tables = {}
        for name, content in self.csv.items():
            columns = zip(*csv.reader(io.StringIO(content, newline="")), strict=True)
            tables[name] = Results({each[0]: _column(each[0], each[1:]) for each in columns})
        return tables


class Batch:
    """A batch that is under way. Iterating gives each input's Result as it comes.

    It goes on whether or not it is read. Ctrl-C, `cancel()` and leaving a `with` block stop it,
    with whole files and a journal to resume from. Otherwise it is waited for when it is dropped.
    """

    __module__ = "jitsvc"

    def __init__(
        self, pipeline: Opened, options: lib.BatchOptions, tell: Callable[[Progress], Any] | None
    ) -> None:
        self._events = _Events(pipeline, options, tell)
        weakref.finalize(self, self._events.finish, os.getpid())

    @property
    def progress(self) -> Progress:
        return self._events.progress

    def __iter__(self) -> "Batch":
        return self

    def __next__(self) -> Result:
        result = self._events.next()
        if result is None:
            raise StopIteration
        return result

    def wait(self) -> list[Result]:
        """The results that have not been taken yet, once there are no more."""
        return list(self)

    def cancel(self) -> None:
        """Asks it to stop, and returns at once. Any thread may call."""
        self._events.cancel()

    def close(self) -> None:
        """Stops it, and waits until its processes have gone."""
        self._events.close()

    def __enter__(self) -> "Batch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Event(NamedTuple):
    kind: int
    progress: Progress
    result: Result | None = None


class _Interrupt:
    """Python discards what a finalizer raises. So a finalizer returns one of these, which repeats a
    Ctrl-C when it is dropped: after the finalizer's last line, and in no Python code of its own."""

    __del__ = _thread.interrupt_main


class _Events:
    def __init__(
        self, pipeline: Opened, options: lib.BatchOptions, tell: Callable[[Progress], Any] | None
    ) -> None:
        given = (pipeline, ctypes.byref(options))
        self.handle: Handle | None = Handle(c.jitsvc_batch_start, c.jitsvc_batch_close, *given)
        self.progress = Progress()
        self.tell = tell
        self.read = False
        self.lock = threading.Lock()
        self.early: collections.deque[_Event] = collections.deque()
        try:  # until work has begun, so that a batch that is refused raises at once
            while True:
                self.early.append(event := self._receive())
                if event.kind in (DONE, END) or (event.kind == PROGRESS and event.progress.total):
                    break
        except BaseException:
            self.close()
            raise

    def cancel(self) -> None:
        c.jitsvc_batch_cancel(self.handle)

    def close(self) -> None:
        self.cancel()
        handle, self.handle = self.handle, None
        with self.lock:
            self.early.clear()
            if handle:
                handle.release()

    def finish(self, owner: int) -> _Interrupt | None:
        """`p.run(...)` as a statement does the whole batch, but leaving a loop over it stops it."""
        exiting = not threading.main_thread().is_alive()
        interrupted = exiting and isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        wanted = not (self.read or interrupted) and os.getpid() == owner
        try:
            while wanted and (result := self._next_result()):
                if result.error:
                    lib.warn(result.error)
        except Error as error:
            lib.warn(str(error))
        except KeyboardInterrupt:
            return _Interrupt()
        finally:
            self.close()
        return None

    def next(self) -> Result | None:
        self.read = True
        return self._next_result()

    def _next_result(self) -> Result | None:
        try:
            while True:
                with self.lock:
                    kind, self.progress, result = (
                        self.early.popleft() if self.early else self._receive()
                    )
                if self.tell:
                    self.tell(self.progress)
                if kind == END:
                    self.close()
                if result or kind == END:
                    return result
        except BaseException:
            self.close()
            raise

    def _receive(self) -> _Event:
        handle, at = self.handle, ctypes.POINTER(lib.Event)()
        if not handle:
            return _Event(END, self.progress)
        lib.call(c.jitsvc_batch_next, handle, ctypes.c_double(POLL_SECONDS), ctypes.byref(at))
        e = at.contents
        progress = Progress(e.done, e.skipped, e.failed, e.pending, e.seconds)
        message = os.fsdecode(e.message)
        if e.kind == WARNING:
            lib.warn(message)
        if e.kind not in (DONE, SKIPPED, FAILED):
            return _Event(e.kind, progress)
        tables = lib.listed(e.tables)
        result = Result(
            os.fsdecode(e.input),
            "done" if e.kind == DONE else "skipped" if e.kind == SKIPPED else "failed",
            lib.listed(e.outputs),
            message if e.kind == FAILED else None,
            message or None if e.kind == SKIPPED else None,
            dict(zip(tables[::2], tables[1::2], strict=True)),
        )
        return _Event(e.kind, progress, result)
