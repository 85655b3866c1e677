"""What every part of the benchmark uses: the folders, the programs and the score."""

import argparse
import contextlib
import itertools
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path

from . import process
from .inputs import FrameSet


def remove_files(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.is_dir():  # a run's journal
            shutil.rmtree(path)
        else:
            path.unlink()


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path, pool: Executor) -> None:
        self.options = options
        self.scratch = scratch
        self.pool = pool
        self.cache = options.cache or scratch / "cache"
        self.missed: list[str] = []
        self.failed: list[str] = []
        self.folder_numbers = itertools.count()

    def inputs(self, frames: FrameSet) -> list[Path]:
        count = self.options.small_frames if frames.small else self.options.frames
        return self.some_inputs(frames, count)

    def some_inputs(self, frames: FrameSet, count: int) -> list[Path]:
        start = time.perf_counter()
        folder = self.options.keep or self.scratch
        paths = frames.make(folder, count, self.options.photos, self.pool)
        if (seconds := time.perf_counter() - start) > 1:
            print(f"  (made {frames.name} in {seconds:.0f} s)")
        return paths

    def new_path(self) -> Path:
        return self.scratch / str(next(self.folder_numbers))

    @contextlib.contextmanager
    def output_folder(self) -> Iterator[Path]:
        """Emptied afterwards on all cores: freeing gigabytes of pages takes one core seconds."""
        folder = self.new_path()
        folder.mkdir()
        try:
            yield folder
        finally:
            paths, cores = list(folder.iterdir()), self.options.cores
            list(self.pool.map(remove_files, [paths[i::cores] for i in range(cores)]))

    def run(self, program: str, *arguments: object, watched: bool = False) -> process.Finished:
        env = {**os.environ, "JITSVC_CACHE_DIR": str(self.cache)}
        command = [self.options.build / program, *arguments]
        return process.run(command, self.options.limit, env, watched)

    def jitsvc(
        self, device: str, source: Path, steps: Sequence[str], output: Path, watched: bool = False
    ) -> process.Finished:
        flags = [word for step in steps for word in ("-s", step)] + self.options.extra
        return self.run(
            "jitsvc", "run", "-d", device, source, *flags, "-o", output, watched=watched
        )

    @contextlib.contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure is recorded, and the benchmark goes on."""
        try:
            yield
        except Exception as error:
            print(f"  FAILED {what}: {type(error).__name__}: {error}")
            self.failed.append(what)

    def score(self, what: str, value: float, least: float = 0, most: float = 0) -> None:
        """Prints a figure, and its target if it has one."""
        line = f"  {what:<54} {value:7.3f}"
        if least or most:
            met = value >= least if least else value <= most
            line += f"  target {'>=' if least else '<='} {least or most:g}"
            line += ": met" if met else ": MISSED"
            if not met:
                self.missed.append(line)
        print(line)
