"""Batches for training.

A few threads work ahead of the consumer, each on one batch: a call that decodes all its files on
the device, and a call that runs the pipeline on them into one stacked array. Both release the GIL
and use the library's own streams, so a batch is complete when it is handed over.
"""

import collections
import ctypes
import os
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _library as lib
from ._array import Array
from ._files import Source, empty_buffers, files_of
from ._frameworks import DLPACK, common_gpu, fill, find
from ._job import Opened, ask
from ._library import Error, c
from ._pipeline import Pipeline
from ._runtime import CPU
from ._values import pack, value_for_each

Draw = Callable[[random.Random, int, int], Mapping[str, Any]]


class Loaded(NamedTuple):
    """One batch. `data` is for `torch.from_dlpack` and the like."""

    data: Array
    indices: np.ndarray  # of its files, in the loader's list
    values: dict[str, np.ndarray]  # what was drawn for each of them


class Skipped(NamedTuple):
    position: int  # in the loader's list
    file: Source
    error: str


class Loader:
    """Reads, decodes, runs a pipeline and stacks the results on its device, ahead of the consumer.

    `files` are paths, or the bytes of files. Each pass over the loader is the next epoch, unless
    `set_epoch()` names one. The order and all that is drawn follow from `seed` and the epoch alone.

    Rank `rank` of `world_size` takes its own part of that order. With `drop_last` every rank has
    the same number of batches, all full but for files that are skipped.

    `draw(random, width, height)` gives the values for one image, such as {"crop.left": 12}. A bad
    file raises, or with `on_error="skip"` is left out with a warning, and added to `skipped`.
    `dtype` and `axes` say what to make, and `prefetch` is how many batches are made at once.
    """

    __module__ = "jitsvc"

    def __init__(
        self,
        files: Sequence[Source],
        pipeline: Pipeline,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        drop_last: bool = False,
        draw: Draw | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        dtype: Any = None,
        axes: str = "",
        prefetch: int = 4,
    ) -> None:
        if not isinstance(pipeline, Pipeline) or pipeline._inputs or len(pipeline.outputs) != 1:
            raise Error("expected a Pipeline with one input and one output")
        if on_error not in ("raise", "skip") or not (draw is None or callable(draw)):
            raise Error('expected "raise" or "skip" for on_error, and a function for draw')
        self.files = lib.several(files)
        self.pipeline = pipeline
        self.batch_size = lib.whole("batch_size", batch_size, 1)
        self.seed = lib.whole("seed", seed, most=2**64 - 1)
        self.world_size = lib.whole("world_size", world_size, 1)
        self.rank = lib.whole("rank", rank, 0, self.world_size - 1)
        self.prefetch = lib.whole("prefetch", prefetch, 1, 64)
        self.shuffle, self.drop_last, self.draw, self.on_error = shuffle, drop_last, draw, on_error
        self.epoch = 0
        self.skipped: list[Skipped] = []  # in the latest epoch
        asked = lib.Buffer(memory=lib.DEVICE)
        ask(asked, dtype, axes)
        asked.axes = asked.axes if not axes or b"n" in asked.axes else b"n" + asked.axes
        self._asked = bytes(asked)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = lib.whole("epoch", epoch)

    def _own_count(self) -> int:
        if self.drop_last:
            return len(self.files) // (self.world_size * self.batch_size) * self.batch_size
        return len(range(self.rank, len(self.files), self.world_size))

    def __len__(self) -> int:
        return -(-self._own_count() // self.batch_size)

    def __iter__(self) -> Iterator[Loaded]:
        epoch, self.epoch = self.epoch, self.epoch + 1
        self.skipped = []
        order = np.arange(len(self.files))
        if self.shuffle:  # RandomState's streams, unlike Generator's, stay the same across releases
            np.random.RandomState([*divmod(self.seed, 2**32), epoch]).shuffle(order)
        return self._batches(order[self.rank :: self.world_size][: self._own_count()], epoch)

    def _batches(self, order: np.ndarray, epoch: int) -> Iterator[Loaded]:
        from concurrent.futures import Future, ThreadPoolExecutor

        pipeline = self.pipeline._open().opened()
        starts = collections.deque(range(0, len(order), self.batch_size))
        coming: collections.deque[Future[tuple[Loaded | None, list[Skipped]]]] = collections.deque()
        threads = ThreadPoolExecutor(self.prefetch, "jitsvc-loader")
        owner = os.getpid()
        try:
            while starts or coming:
                if os.getpid() != owner:  # it would wait for threads that it does not have
                    raise Error("this process was forked during an epoch; use spawn", "forked")
                while starts and len(coming) <= self.prefetch:
                    indices = order[starts[0] : starts.popleft() + self.batch_size].tolist()
                    coming.append(threads.submit(_Work(self, pipeline, indices, epoch).load))
                batch, skipped = coming.popleft().result()
                self.skipped += skipped
                for each in skipped:
                    lib.warn(f"skipped {each.error}")
                if batch:
                    yield batch
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


class _Work:
    """The making of one batch."""

    def __init__(self, loader: Loader, pipeline: Opened, indices: list[int], epoch: int) -> None:
        self.loader, self.pipeline, self.indices, self.epoch = loader, pipeline, indices, epoch
        self.skipped: list[Skipped] = []

    def load(self) -> tuple[Loaded | None, list[Skipped]]:
        decoded = empty_buffers(len(self.indices), lib.DEVICE)
        try:
            good = self._decode(decoded)
            drawn = {at: self._draw(self.indices[at], decoded[at]) for at in good}
            while good:
                try:
                    return self._run(decoded, good, drawn), self.skipped
                except Error as error:
                    self._blame(error, good)
            return None, self.skipped
        finally:
            for b in decoded:
                lib.free_quickly(ctypes.byref(b))

    def _fail(self, at: int, error: Error, can_skip: bool = True) -> None:
        index = self.indices[at]
        file = self.loader.files[index]
        name = f"files[{index}]" if isinstance(file, bytes | bytearray | memoryview) else str(file)
        cause = str(error).removeprefix("the bytes given: ").removeprefix(f"{name}: ")
        its_own = error.status in ("io", "format", "unsupported", "limit", "shape", "range")
        if self.loader.on_error == "raise" or not (can_skip and its_own):
            raise Error(f"{name}: {cause}", error.status) from None
        self.skipped.append(Skipped(index, file, f"{name}: {cause}"))

    def _blame(self, error: Error, good: list[int]) -> None:
        """Takes out the item that the pipeline failed on."""
        item = re.match(r"item (\d+): (.*)", str(error), re.DOTALL)
        if not item:
            raise error
        # Where results differ, either file may be the odd one.
        unlike = "cannot be stacked" in item[2]
        advice = "; the steps rgb and resize make them alike" * unlike
        self._fail(good.pop(int(item[1])), Error(item[2] + advice, error.status), not unlike)

    def _decode(self, decoded: Any) -> list[int]:
        """Returns the places of the files that could be read."""
        files, _kept = files_of([self.loader.files[index] for index in self.indices])
        failures = (lib.Failure * len(files))()
        for at, file in enumerate(files):
            file.error = ctypes.addressof(failures) + at * ctypes.sizeof(lib.Failure)
        options = ctypes.byref(lib.ReadOptions(pipeline=self.pipeline._as_parameter_))
        count = ctypes.c_size_t(len(files))
        lib.call(c.jitsvc_files_read, self.pipeline.runtime, files, count, options, decoded)
        for at, failure in enumerate(failures):
            if failure.status:
                self._fail(at, failure.error())
        return [at for at, b in enumerate(decoded) if b.data]

    def _draw(self, index: int, b: lib.Buffer) -> Mapping[str, Any]:
        if not self.loader.draw:
            return {}
        axes = b.axes if b"y" in b.axes else b"yx"
        source = random.Random((self.loader.seed << 96) + (self.epoch << 64) + index)
        values = self.loader.draw(source, b.shape[axes.index(b"x")], b.shape[axes.index(b"y")])
        if not isinstance(values, Mapping):
            raise Error(f"draw gave {values!r:.80}, expected a dict such as {{'crop.left': 12}}")
        return values

    def _run(self, decoded: Any, good: list[int], drawn: dict[int, Mapping[str, Any]]) -> Loaded:
        names = drawn[good[0]].keys()
        if any(drawn[at].keys() != names for at in good):
            raise Error("draw gave different keys for different images, expected the same")
        columns = {name: [drawn[at][name] for at in good] for name in names}
        found = [find(x, DLPACK) for x in self.loader.pipeline._bound]
        gpu = common_gpu([layout for _, layout, _ in found])
        if gpu not in (CPU, self.pipeline.runtime.gpu):
            raise Error(f"a step's array is on cuda:{gpu}, expected the pipeline's GPU", "device")
        shared = (lib.Buffer * len(found))()
        for b, (address, layout, _) in zip(shared, found, strict=True):
            fill(b, layout, self.pipeline.form_of(layout))
            b.data = address
        rest = bytes(shared)
        sets = b"".join(bytes(decoded[at]) + rest for at in good)
        output = lib.Buffer.from_buffer_copy(self.loader._asked)
        job = lib.Job(
            inputs=(lib.Buffer * (len(good) * (1 + len(found)))).from_buffer_copy(sets),
            input_count=1 + len(found),
            outputs=ctypes.pointer(output),
            output_count=1,
            # Arrays that steps hold are in order with the default stream.
            stream=0 if any(b.memory == lib.DEVICE for b in shared) else lib.OWN_STREAM,
            values=pack(tuple(value_for_each(*column) for column in columns.items())),
            value_count=len(columns),
            item_count=len(good),
        )
        lib.call(c.jitsvc_pipeline_run, self.pipeline, ctypes.byref(job))
        data = Array(output, self.pipeline.runtime)
        data._use_on(lib.OWN_STREAM)
        indices = np.array([self.indices[at] for at in good], np.int64)
        return Loaded(data, indices, {name: np.array(each) for name, each in columns.items()})
