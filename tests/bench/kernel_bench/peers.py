"""The same work in other libraries. Each function sets up, and returns the call to be timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from . import npp, ordinary
from .plate import DISK
from .workloads import Inputs

Call = Callable[[], Any]


@dataclass
class Peer:
    device: str
    workload: str
    library: str
    name: str
    prepare: Callable[[Inputs], Call]
    target: float = 0  # how many times as fast jitsvc is to be
    most_repeats: int = 21


def on_gpu(array: np.ndarray) -> Any:
    return import_module("torch").from_numpy(array).cuda()


def torch_points(inputs: Inputs) -> Call:
    torch, image = import_module("torch"), on_gpu(inputs.rgb)

    @torch.compile
    def chain(stored: Any) -> Any:
        dimmed = stored.float() / 255 * 0.8
        mean = dimmed.mean(dim=2, keepdim=True)
        return ((1 - (mean + 1.3 * (dimmed - mean))).clamp(0, 1) * 255).round().to(torch.uint8)

    return lambda: chain(image)


def torch_bicubic(inputs: Inputs) -> Call:
    """On a GPU it takes only floats, so the conversions are part of the work."""
    torch, image = import_module("torch"), on_gpu(inputs.rgb).permute(2, 0, 1)[None]

    def resize() -> Any:
        half = torch.nn.functional.interpolate(
            image.float(), scale_factor=0.5, mode="bicubic", antialias=True
        )
        return half.round_().clamp_(0, 255).to(torch.uint8)[0].permute(1, 2, 0)

    return resize


def torch_histogram(inputs: Inputs) -> Call:
    samples = on_gpu(inputs.grey).ravel()
    return lambda: samples.bincount(minlength=256)


def torch_kde(inputs: Inputs) -> Call:
    """The product is written out, which compiles to faster code than prod() does."""
    torch, points = import_module("torch"), on_gpu(inputs.points)

    @torch.compile
    def kde(y: Any, x: Any) -> Any:
        product = 1
        for j in range(y.shape[1]):
            v = y[:, j, None] - x[None, :, j]
            product = product * torch.where(v.abs() < 1, 0.9375 * (1 - v * v) ** 2, 0)
        return torch.sum(product, dim=1)

    return lambda: kde(points[0], points[1])


def cupy_blur(inputs: Inputs) -> Call:
    image, ndimage = import_module("cupy").asarray(inputs.rgb), import_module("cupyx.scipy.ndimage")
    return lambda: ndimage.gaussian_filter(image, (2, 2, 0), truncate=3, mode="nearest")


def cupy_median(inputs: Inputs) -> Call:
    image = import_module("cupy").asarray(inputs.grey[..., 0])
    ndimage = import_module("cupyx.scipy.ndimage")
    return lambda: ndimage.median_filter(image, 3, mode="nearest")


def cupy_filter(
    workload: str, function: str, given: str = "plate", target: float = 0, **options: Any
) -> Peer:
    """A function of cupyx.scipy.ndimage on one of the inputs. Some take seconds."""

    def prepare(inputs: Inputs) -> Call:
        cupy, call = import_module("cupy"), getattr(import_module("cupyx.scipy.ndimage"), function)
        image = cupy.asarray(getattr(inputs, given))
        moved = {k: cupy.asarray(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
        return lambda: call(image, **moved)

    return Peer("cuda", workload, "cupy", f"CuPy {function}", prepare, target, most_repeats=3)


def cupy_label(inputs: Inputs) -> Call:
    mask, ndimage = import_module("cupy").asarray(inputs.mask), import_module("cupyx.scipy.ndimage")
    return lambda: ndimage.label(mask, np.ones((3, 3)))[0]


def cucim_label(inputs: Inputs) -> Call:
    measure, cupy = import_module("cucim.skimage.measure"), import_module("cupy")
    mask = cupy.asarray(inputs.mask > 0)
    return lambda: measure.label(mask)


def cucim_regions(inputs: Inputs) -> Call:
    measure, cupy = import_module("cucim.skimage.measure"), import_module("cupy")
    labels, intensity = cupy.asarray(inputs.labels), cupy.asarray(inputs.plate)
    wanted = ["label", "area", "centroid", "bbox", "intensity_mean"]
    return lambda: measure.regionprops_table(labels, intensity, properties=wanted)["label"]


def in_vips(inputs: Inputs, operation: Callable[[Any], Any]) -> Call:
    """Into memory that has been written before, as jitsvc's has."""
    pyvips = import_module("pyvips")
    pyvips.cache_set_max(0)

    def wrap(array: np.ndarray) -> Any:
        return pyvips.Image.new_from_memory(array.data, array.shape[1], len(array), 3, "uchar")

    sample = operation(wrap(inputs.rgb))
    result = np.ones((sample.height, sample.width, 3), np.uint8)

    def call() -> np.ndarray:
        operation(wrap(inputs.rgb)).write(wrap(result))
        return result

    return call


def vips_blur(inputs: Inputs) -> Call:
    """This amplitude cuts the Gaussian off at radius 6."""
    return in_vips(inputs, lambda image: image.gaussblur(2, min_ampl=0.01))


def vips_halving(kernel: str) -> Callable[[Inputs], Call]:
    return lambda inputs: in_vips(inputs, lambda image: image.resize(0.5, kernel=kernel))


PEERS = [
    Peer("cuda", "points", "torch", "torch.compile", torch_points),
    Peer("cuda", "points", "npp", "NPP ColorTwist32f", npp.points),
    Peer("cuda", "blur", "cupy", "CuPy gaussian_filter", cupy_blur, 8),
    Peer("cuda", "blur", "npp", "NPP GaussAdvancedBorder", npp.blur, 1),
    Peer("cuda", "blur", "npp", "NPP row and column filters", npp.blur_separably, 1),
    Peer("cuda", "bicubic", "torch", "PyTorch interpolate", torch_bicubic, 8),
    Peer("cuda", "bicubic", "npp", "NPP Resize, cubic", npp.halving(npp.CUBIC), 1),
    Peer("cuda", "lanczos3", "npp", "NPP Resize, Lanczos", npp.halving(npp.LANCZOS), 1),
    Peer("cuda", "median", "cupy", "CuPy median_filter", cupy_median, 8),
    Peer("cuda", "median", "npp", "NPP MedianBorder", npp.median, 1),
    Peer("cuda", "median", "npp", "NPP Median, without the edge", npp.median_inside, 1),
    Peer("cuda", "histogram", "torch", "torch.bincount", torch_histogram, 8),
    Peer("cuda", "histogram", "npp", "NPP HistogramEven", npp.histogram, 1),
    Peer("cuda", "kde", "torch", "torch.compile", torch_kde, 1.4),
    cupy_filter("blur20", "gaussian_filter", sigma=20, mode="nearest"),
    cupy_filter("blur3d", "gaussian_filter", "volume", 2, sigma=2, mode="nearest"),
    cupy_filter("median2", "median_filter", size=5, mode="nearest"),
    cupy_filter("median7", "median_filter", size=15, mode="nearest"),
    cupy_filter("erode25", "minimum_filter", size=51, mode="nearest"),
    cupy_filter("tophat15", "white_tophat", "plate", 2, footprint=DISK, mode="nearest"),
    cupy_filter("distance", "distance_transform_edt", "mask", 2, float64_distances=False),
    cupy_filter("fill_holes", "binary_fill_holes", "mask", 2),
    Peer("cuda", "label", "cupy", "CuPy label", cupy_label, 2),
    Peer("cuda", "label", "cucim", "cuCIM label", cucim_label, 2),
    Peer("cuda", "regions", "cucim", "cuCIM regionprops_table", cucim_regions, 2),
    *(
        Peer("cuda", name, "nvcc", title, partial(ordinary.by_nvcc, name, zeroes), 0.95 * zeroes)
        for name in ordinary.REFERENCES
        for title, zeroes in [("nvcc, zeroing the output too", True), ("nvcc", False)]
    ),
    Peer("cpu", "blur", "libvips", "libvips gaussblur", vips_blur, 1),
    Peer("cpu", "bicubic", "libvips", "libvips resize", vips_halving("cubic"), 1),
    Peer("cpu", "lanczos3", "libvips", "libvips resize", vips_halving("lanczos3"), 1),
]


def time_on_cpu(call: Call, repeats: int) -> tuple[float, np.ndarray]:
    """The median milliseconds after one discarded call, and the result."""
    result, seconds = call(), []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds), result


def time_on_gpu(call: Call, repeats: int) -> tuple[float, np.ndarray]:
    """The same between events on the default stream, back to back as jitsvc's repeats are."""
    cupy = import_module("cupy")
    events = [cupy.cuda.Event() for _ in range(repeats + 1)]
    result = call()
    for event in events:
        result = call()
        event.record()
    events[-1].synchronize()
    median = statistics.median(map(cupy.cuda.get_elapsed_time, events, events[1:]))
    return median, cupy.asarray(result).get()
