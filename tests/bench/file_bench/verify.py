"""Checking what a timed run wrote."""

import functools
import struct
import zlib
from concurrent.futures import Executor
from pathlib import Path

import numpy as np
import tifffile

from .inputs import read_pixels
from .workloads import Workload

# The peers round between steps and have their own resampling filters, so they are held only to
# having done the same job.
PEER_MEAN_ERROR = 3


class WrongOutput(Exception):
    pass


def stored_size(path: Path) -> tuple[int, int]:
    """The height and width of a file that is whole, and whose CRCs hold if it has any."""
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages[0]
            if page.dataoffsets[-1] + page.databytecounts[-1] > path.stat().st_size:
                raise WrongOutput(f"{path}: cut short")
            return page.shape[:2]
    data = memoryview(path.read_bytes())
    at, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, at)
        end = at + 8 + length
        if data[end : end + 4] != struct.pack(">I", zlib.crc32(data[at + 4 : end])):
            raise WrongOutput(f"{path}: bad chunk at byte {at}")
        at = end + 4
    width, height = struct.unpack_from(">II", data, 16)
    return height, width


def expected_pixels(workload: Workload, references: Path, source: Path) -> np.ndarray:
    """Kept on disk, since every contender is compared with it."""
    kept = references / f"{workload.name}-{source.stem}.npy"
    if not kept.exists():
        values = workload.reference(read_pixels(source))
        np.save(kept, np.rint(np.clip(values, 0, 255)).astype(np.uint8))
    return np.load(kept)


def compare(workload: Workload, references: Path, peer: bool, source: Path, output: Path) -> None:
    got, want = read_pixels(output), expected_pixels(workload, references, source)
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise WrongOutput(f"{output}: {got.dtype} {got.shape}, expected {want.dtype} {want.shape}")
    error = np.maximum(got, want) - np.minimum(got, want)
    if error.mean() > PEER_MEAN_ERROR if peer else error.max() > (1 if workload.steps else 0):
        raise WrongOutput(f"{output}: off by up to {error.max()}, {error.mean():.2f} on average")


def check_outputs(
    workload: Workload,
    outputs: dict[Path, Path],
    decoded: int,
    peer: bool,
    references: Path,
    pool: Executor,
) -> None:
    """`outputs` maps inputs to results. All must be sound; `decoded` are compared in full."""
    sources = sorted(outputs)
    spread = np.linspace(0, len(sources) - 1, min(decoded, len(sources)), dtype=int)
    sample = [sources[index] for index in spread]
    compare_one = functools.partial(compare, workload, references, peer)
    comparisons = pool.map(compare_one, sample, [outputs[source] for source in sample])
    sizes = set(pool.map(stored_size, outputs.values(), chunksize=len(outputs) // 64 + 1))
    list(comparisons)
    if len(sizes) != 1:
        raise WrongOutput(f"{workload.name}: the outputs differ in size: {sorted(sizes)}")
