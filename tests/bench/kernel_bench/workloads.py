"""What is timed, and the references that its results must match."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from .engine import Engine

STRIP_ROWS, STRIP_MARGIN = 24, 8


@dataclass
class Inputs:
    width: int
    height: int
    point_count: int
    folder: Path
    plate_side: int = 0

    @functools.cached_property
    def rgb(self) -> np.ndarray:
        count = self.height * self.width * 3
        words = np.random.default_rng().bit_generator.random_raw(count // 8 + 1)
        return words.view(np.uint8)[:count].reshape(self.height, self.width, 3)

    @property
    def grey(self) -> np.ndarray:
        return self.rgb.ravel()[: self.height * self.width].reshape(self.height, self.width, 1)

    @functools.cached_property
    def points(self) -> np.ndarray:
        """y and x."""
        return np.random.default_rng().standard_normal((2, self.point_count, 4), np.float32)

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return np.random.default_rng().random((self.plate_side,) * 2, np.float32)

    @functools.cached_property
    def frame(self) -> np.ndarray:
        """A quarter of the plate each way: nuclei under uneven light, with shot noise."""
        side, rng = self.plate_side // 4, np.random.default_rng()
        count, centres = side * side // 2800, np.zeros((side, side), np.float32)
        centres[tuple(rng.integers(0, side, (2, count)))] = rng.uniform(0.6, 1.4, count)
        nuclei = np.minimum(6e5 * ndimage.gaussian_filter(centres, 6), 1500)
        squares = np.linspace(-1, 1, side) ** 2
        light = 1 - 0.2 * np.add.outer(squares, squares)
        return np.asarray(100 + rng.poisson(light * (200 + nuclei)), np.uint16)

    @functools.cached_property
    def plate(self) -> np.ndarray:
        return np.tile(self.frame, (4, 4))

    @property
    def volume(self) -> np.ndarray:
        """The plate's pixels as 64 planes."""
        return self.plate.reshape(64, self.plate_side // 8, -1)

    @functools.cached_property
    def mask(self) -> np.ndarray:
        return np.tile(np.uint8(255) * (ndimage.gaussian_filter(self.frame, 2) > 800), (4, 4))

    @functools.cached_property
    def labels(self) -> np.ndarray:
        return np.asarray(ndimage.label(self.mask, np.ones((3, 3)))[0], np.int32)


@dataclass
class Workload:
    steps: list[str]
    given: np.ndarray
    result: np.ndarray  # to be filled
    is_right: Callable[[np.ndarray], bool]


def image_workload(
    steps: list[str], given: np.ndarray, of_strip: Callable[..., np.ndarray], shrink: int = 1
) -> Workload:
    """Checked to within one level on whole rows: the first, the last, and some at random."""
    height, width, channels = given.shape
    rows = height // shrink

    def strip_is_right(result: np.ndarray, top: int) -> bool:
        first, end = max(top - STRIP_MARGIN, 0), top + STRIP_ROWS + STRIP_MARGIN
        want = of_strip(given[first * shrink : end * shrink].astype(np.float32))
        want = np.rint(want[top - first :][:STRIP_ROWS].clip(0, 255))
        return bool((np.abs(result[top : top + STRIP_ROWS] - want) <= 1).all())

    def is_right(result: np.ndarray) -> bool:
        last = rows - STRIP_ROWS
        tops = [0, last, *np.random.default_rng().integers(0, last, 2)]
        return all(strip_is_right(result, top) for top in tops)

    return Workload(steps, given, np.empty((rows, width // shrink, channels), np.uint8), is_right)


def copy(inputs: Inputs) -> Workload:
    return image_workload([], inputs.rgb, lambda strip: strip)


def points(inputs: Inputs) -> Workload:
    def of_strip(strip: np.ndarray) -> np.ndarray:
        mean = strip.mean(axis=2, keepdims=True)
        return 255 - 0.8 * (mean + 1.3 * (strip - mean))

    steps = ["dim:factor=0.8", "saturation:amount=1.3", "invert"]
    return image_workload(steps, inputs.rgb, of_strip)


def blur(inputs: Inputs) -> Workload:
    reference = functools.partial(
        ndimage.gaussian_filter, sigma=(2, 2, 0), truncate=3, mode="nearest"
    )
    return image_workload(["blur:sigma=2:radius=6"], inputs.rgb, reference)


def halving(name: str, resampling: Image.Resampling, inputs: Inputs) -> Workload:
    def of_strip(strip: np.ndarray) -> np.ndarray:
        size = (strip.shape[1] // 2, strip.shape[0] // 2)
        planes = (Image.fromarray(strip[..., c]).resize(size, resampling) for c in range(3))
        return np.dstack([np.asarray(plane) for plane in planes])

    return image_workload([f"resize:scale=0.5:filter={name}"], inputs.rgb, of_strip, shrink=2)


def median(inputs: Inputs) -> Workload:
    reference = functools.partial(ndimage.median_filter, size=(3, 3, 1), mode="nearest")
    return image_workload(["median:radius=1"], inputs.grey, reference)


def histogram(inputs: Inputs) -> Workload:
    def is_right(result: np.ndarray) -> bool:
        return bool(result.tolist() == Image.fromarray(inputs.grey[..., 0]).histogram())

    return Workload(["histogram"], inputs.grey, np.empty(256, np.int64), is_right)


def kde(inputs: Inputs) -> Workload:
    y, x = inputs.points
    np.save(inputs.folder / "x.npy", x)

    def density(point: np.ndarray) -> float:
        v = point.astype(np.float64) - x
        return float((0.9375 * np.maximum(1 - v * v, 0) ** 2).prod(axis=1).sum())

    def is_right(result: np.ndarray) -> bool:
        some = [0, len(y) - 1, *np.random.default_rng().integers(0, len(y), 62)]
        return bool(np.allclose(result[some], [density(p) for p in y[some]], 1e-5, 1e-6))

    steps = [f'kde:x="{inputs.folder / "x.npy"}"']
    return Workload(steps, y, np.empty(len(y), np.float32), is_right)


WORKLOADS: dict[str, Callable[[Inputs], Workload]] = {
    "copy": copy,
    "points": points,
    "blur": blur,
    "bicubic": functools.partial(halving, "bicubic", Image.Resampling.BICUBIC),
    "lanczos3": functools.partial(halving, "lanczos3", Image.Resampling.LANCZOS),
    "median": median,
    "histogram": histogram,
    "kde": kde,
}


def time_workload(engine: Engine, workload: Workload) -> tuple[float, np.ndarray]:
    milliseconds = engine.time(workload.steps, workload.given, workload.result)
    if not workload.is_right(workload.result):
        raise RuntimeError(f"the result is wrong (after {milliseconds:.3f} ms)")
    return milliseconds, workload.result


def time_points_on_one_core(engine: Engine, inputs: Inputs) -> float:
    """For a fresh process, whose pool of threads has not started."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return time_workload(engine, points(inputs))[0]
