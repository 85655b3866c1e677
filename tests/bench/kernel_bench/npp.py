"""NVIDIA's NPP, called through ctypes on CuPy's arrays."""

import ctypes
import functools
import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .workloads import Inputs

CUBIC, LANCZOS = 4, 16
REPLICATE = 2


class Pair(ctypes.Structure):
    """NppiSize and NppiPoint."""

    _fields_ = [("x", ctypes.c_int), ("y", ctypes.c_int)]


class Rectangle(ctypes.Structure):
    _fields_ = [("corner", Pair), ("size", Pair)]


class StreamContext(ctypes.Structure):
    _fields_ = [
        ("stream", ctypes.c_void_p),
        ("device", ctypes.c_int),
        ("multiprocessors", ctypes.c_int),
        ("threads_per_multiprocessor", ctypes.c_int),
        ("threads_per_block", ctypes.c_int),
        ("shared_bytes_per_block", ctypes.c_size_t),
        ("capability", Pair),
        ("stream_flags", ctypes.c_uint),
        ("reserved", ctypes.c_int),
    ]


@functools.cache
def context() -> StreamContext:
    card = import_module("cupy").cuda.runtime.getDeviceProperties(0)
    limits = ["multiProcessorCount", "maxThreadsPerMultiProcessor", "maxThreadsPerBlock"]
    sizes = [card[name] for name in [*limits, "sharedMemPerBlock"]]
    return StreamContext(None, 0, *sizes, Pair(card["major"], card["minor"]))


@functools.cache
def library(part: str) -> ctypes.CDLL:
    folder = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64"
    paths = sorted(folder.glob(f"libnpp{part}.so*"))
    if not paths:
        raise ImportError(f"no libnpp{part} in {folder}")
    if part != "c":
        library("c")
    return ctypes.CDLL(str(paths[0]), ctypes.RTLD_GLOBAL)


def bound(part: str, name: str, result: Any, *arguments: Any) -> Callable[[], Any]:
    """A call that returns `result`. Arrays are passed as their addresses, and kept alive."""
    function = getattr(library(part), f"nppi{name}_Ctx")

    def call() -> Any:
        raw = [ctypes.c_void_p(a.data.ptr) if hasattr(a, "strides") else a for a in arguments]
        if (status := function(*raw, context())) != 0:
            raise RuntimeError(f"nppi{name} gave status {status}")
        return result

    return call


def on_gpu(array: np.ndarray) -> Any:
    return import_module("cupy").asarray(array)


def blank(shape: Any, dtype: type = np.uint8) -> Any:
    return import_module("cupy").zeros(shape, dtype)


def size(image: Any) -> Pair:
    return Pair(image.shape[1], image.shape[0])


def rows(image: Any) -> list[Any]:
    return [image, image.strides[0]]


def bordered(src: Any, dst: Any) -> list[Any]:
    return [*rows(src), size(src), Pair(0, 0), *rows(dst), size(dst)]


def scratch(part: str, name: str, before: list[Any], after: list[Any]) -> Any:
    count = ctypes.c_size_t(0)
    bound(part, f"{name}GetBufferSize_8u_C1R", None, *before, ctypes.byref(count), *after)()
    return blank(count.value + 1)


def points(inputs: Inputs) -> Callable[[], Any]:
    """The chain is affine, so one matrix does it."""
    src, dst = on_gpu(inputs.rgb), blank(inputs.rgb.shape)
    twist = np.hstack([-0.8 * (1.3 * np.eye(3) - 0.1), np.full((3, 1), 255)])
    matrix = (ctypes.c_float * 12)(*twist.ravel())
    return bound("icc", "ColorTwist32f_8u_C3R", dst, *rows(src), *rows(dst), size(src), matrix)


def gaussian() -> Any:
    weights = np.exp(-(np.arange(-6, 7) ** 2) / 8)
    return on_gpu((weights / weights.sum()).astype(np.float32))


def blur(inputs: Inputs) -> Callable[[], Any]:
    src, dst = on_gpu(inputs.rgb), blank(inputs.rgb.shape)
    arguments = [*bordered(src, dst), 13, gaussian(), REPLICATE]
    return bound("if", "FilterGaussAdvancedBorder_8u_C3R", dst, *arguments)


def blur_separably(inputs: Inputs) -> Callable[[], Any]:
    src, between, dst = on_gpu(inputs.rgb), blank(inputs.rgb.shape), blank(inputs.rgb.shape)
    mask = [gaussian(), 13, 6, REPLICATE]
    across = bound("if", "FilterRowBorder32f_8u_C3R", None, *bordered(src, between), *mask)
    down = bound("if", "FilterColumnBorder32f_8u_C3R", dst, *bordered(between, dst), *mask)
    return lambda: across() or down()


def halving(interpolation: int) -> Callable[[Inputs], Callable[[], Any]]:
    def whole(image: Any) -> list[Any]:
        return [*rows(image), size(image), Rectangle(Pair(0, 0), size(image))]

    def prepare(inputs: Inputs) -> Callable[[], Any]:
        src, dst = on_gpu(inputs.rgb), blank((inputs.height // 2, inputs.width // 2, 3))
        return bound("ig", "Resize_8u_C3R", dst, *whole(src), *whole(dst), interpolation)

    return prepare


def median(inputs: Inputs) -> Callable[[], Any]:
    src, dst = on_gpu(inputs.grey), blank(inputs.grey.shape)
    memory = scratch("if", "FilterMedianBorder", [size(src), Pair(3, 3)], [REPLICATE])
    arguments = [*bordered(src, dst), Pair(3, 3), Pair(1, 1), memory, REPLICATE]
    return bound("if", "FilterMedianBorder_8u_C1R", dst, *arguments)


def median_inside(inputs: Inputs) -> Callable[[], Any]:
    """It has no rule for the edge, so that is left out, but the rows stay aligned."""
    src, dst = on_gpu(inputs.grey), blank(inputs.grey.shape)
    inner, inner_dst = src[1:-1, 64:-64], dst[1:-1, 64:-64]
    memory = scratch("if", "FilterMedian", [size(inner), Pair(3, 3)], [])
    arguments = [*rows(inner), *rows(inner_dst), size(inner), Pair(3, 3), Pair(1, 1), memory]
    return bound("if", "FilterMedian_8u_C1R", dst, *arguments)


def histogram(inputs: Inputs) -> Callable[[], Any]:
    src, counts = on_gpu(inputs.grey), blank(256, np.int32)
    memory = scratch("ist", "HistogramEven", [size(src), 257], [])
    arguments = [*rows(src), size(src), counts, 257, 0, 256, memory]
    return bound("ist", "HistogramEven_8u_C1R", counts, *arguments)
