"""What the neighbourhood filters and resize must give, by SciPy, Pillow and NumPy.

Each function takes RGBA as float64, and the step's settings."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy import ndimage
from workbench import with_colours

PILLOW_FILTERS = {
    "lanczos3": Image.Resampling.LANCZOS,
    "bicubic": Image.Resampling.BICUBIC,
    "bilinear": Image.Resampling.BILINEAR,
    "area": Image.Resampling.BOX,
    "nearest": Image.Resampling.NEAREST,
}


def each_channel(pixels, function):
    return np.dstack([function(pixels[..., c]) for c in range(pixels.shape[2])])


def premultiplied(pixels, function):
    weighted = each_channel(with_colours(pixels, pixels[..., :3] * pixels[..., 3:]), function)
    alpha = weighted[..., 3:]
    with np.errstate(divide="ignore"):
        return with_colours(weighted, weighted[..., :3] * np.where(alpha > 0, 1 / alpha, 0))


def blur(pixels, sigma=1, radius=None):
    if sigma == 0:
        return premultiplied(pixels, lambda plane: plane)
    truncate = 4 if radius is None else radius / sigma
    return premultiplied(
        pixels, lambda p: ndimage.gaussian_filter(p, sigma, mode="nearest", truncate=truncate)
    )


def unsharp(pixels, sigma=1, amount=1, threshold=0):
    detail = (pixels - blur(pixels, sigma))[..., :3]
    detail[np.abs(detail) < threshold] = 0
    return with_colours(pixels, pixels[..., :3] + amount * detail)


def convolve(pixels, kernel, width=None, divisor=1, offset=0):
    weights = np.atleast_1d(kernel)
    weights = weights.reshape(-1, width or round(weights.size**0.5))
    sums = each_channel(pixels[..., :3], lambda p: ndimage.convolve(p, weights, mode="nearest"))
    return with_colours(pixels, sums / divisor + offset)


def sobel(pixels, direction="both", gain=1):
    x, y = (
        each_channel(pixels[..., :3], lambda p, axis=axis: ndimage.sobel(p, axis, mode="nearest"))
        for axis in (1, 0)
    )
    return with_colours(pixels, gain * {"x": x, "y": y, "both": np.hypot(x, y)}[direction])


def squares(plane, radius):
    """The samples around each pixel, along a last axis."""
    side = 2 * radius + 1
    windows = sliding_window_view(np.pad(plane, radius, mode="edge"), (side, side))
    return windows.reshape(*plane.shape, -1)


def median(pixels, radius=1):
    def of_plane(plane):
        if np.isnan(plane).any():
            return np.sort(squares(plane, radius))[..., (2 * radius + 1) ** 2 // 2]
        return ndimage.median_filter(plane, 2 * radius + 1, mode="nearest")

    return each_channel(pixels, of_plane)


def erode(pixels, radius=1):
    def of_plane(plane):
        filled = np.where(np.isnan(plane), np.inf, plane)
        least = ndimage.minimum_filter(filled, 2 * radius + 1, mode="nearest")
        return np.where(least == np.inf, np.nan, least)

    return each_channel(pixels, of_plane)


def dilate(pixels, radius=1):
    return -erode(-pixels, radius)


def bilateral(pixels, grey, sigma=2, range=0.1, radius=None):
    radius = int(3 * sigma + 0.5) if radius is None else radius
    around = np.stack([squares(plane, radius) for plane in np.moveaxis(pixels, 2, 0)], axis=2)
    shifts = around[:, :, :3] - pixels[:, :, :3, None]
    distances = (np.mgrid[-radius : radius + 1, -radius : radius + 1] ** 2).sum(axis=0).ravel()
    differences = (shifts[:, :, : 1 if grey else 3] ** 2).sum(axis=2)
    weights = np.exp(-distances / (2 * sigma**2) - differences / (2 * range**2)) * around[:, :, 3]
    weights = np.nan_to_num(weights)[:, :, None]
    moves = (weights * np.nan_to_num(shifts)).sum(axis=3) / weights.sum(axis=3).clip(1e-300)
    return with_colours(pixels, pixels[..., :3] + moves)


def resize(pixels, scale=None, width=None, height=None, fit=None, filter="lanczos3"):
    old_height, old_width = pixels.shape[:2]
    if fit is not None:
        scale = min(fit[0] / old_width, fit[1] / old_height)
    scale = scale or (width / old_width if width else height / old_height)
    size = (
        width or max(1, int(old_width * scale + 0.5)),
        height or max(1, int(old_height * scale + 0.5)),
    )

    def of_plane(plane):
        image = Image.fromarray(plane.astype(np.float32))
        return np.asarray(image.resize(size, PILLOW_FILTERS[filter]), np.float64)

    return (each_channel if filter == "nearest" else premultiplied)(pixels, of_plane)


def settings_of(step):
    """The settings of `service key=value ...`, as numbers, lists of them or words."""

    def value_of(text):
        if text[0].isalpha():
            return text
        numbers = [float(n) if "." in n else int(n) for n in text.split(",")]
        return numbers if len(numbers) > 1 else numbers[0]

    return {key: value_of(text) for key, text in (word.split("=") for word in step.split()[1:])}


def expected(step, pixels, grey):
    service, settings = step.split()[0], settings_of(step)
    if service == "bilateral":
        return bilateral(pixels, grey, **settings)
    plain = [blur, unsharp, convolve, sobel, median, erode, dilate, resize]
    return {function.__name__: function for function in plain}[service](pixels, **settings)
