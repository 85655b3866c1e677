"""histogram and kde, against NumPy."""

import numpy as np
import pytest
from filter_references import settings_of
from harness import noise
from workbench import apply_steps, channels_of, wild_floats

CHANNELS = ["red", "green", "blue", "alpha"]


def counts_of(image, bins=256, low=0, high=1, channel=None, mask=None, unit=None):
    samples = np.atleast_3d(image)
    if channel:
        samples = samples[..., [CHANNELS.index(channel) if channels_of(image) > 1 else 0]]
    samples = samples[..., :3] if mask is None else samples[mask > 0][..., :3]
    unit = unit or (np.iinfo(image.dtype).max if image.dtype.kind == "u" else 1)
    return np.histogram(samples.astype(np.float64), bins, (low * unit, high * unit))[0]


def test_histogram_matches_numpy(each):
    images = {
        "dot": noise(1, 1),
        "rgb8": noise(301, 403),
        "blank8": np.full((64, 1024, 3), 255, np.uint8),
        "every16": np.arange(65536, dtype=np.uint16).reshape(128, 512),
        "rgba32": wild_floats(90, 301, 4),
    }
    steps = [
        "histogram",
        "histogram bins=1",
        "histogram bins=5",
        "histogram bins=255",
        "histogram bins=65536",
        "histogram bins=64 low=0.25 high=0.75",
        "histogram bins=16 low=-1 high=3 channel=green",
    ]
    for step, name, got in apply_steps(each, images, steps):
        assert got.dtype == np.int64
        assert np.array_equal(got, counts_of(images[name], **settings_of(step))), (step, name)


def test_histogram_of_masked_counts(each):
    image, mask = noise(40, 50, 1), noise(40, 50, 1, seed=1) // 128
    each.save("mask.npy", mask)
    steps = ["histogram mask=mask.npy", "histogram low=10 high=20 bins=10"]
    masked, ranged = (got for *_, got in apply_steps(each, {"a": image}, steps, native=True))
    assert np.array_equal(masked, np.bincount(image[mask > 0], minlength=256))
    assert np.array_equal(ranged, counts_of(image, 10, 10, 20, unit=1))


def test_histogram_after_a_pixel_step(each):
    image = noise(40, 50)
    got = each.apply(image, "dim:factor=0.5", "histogram:bins=7")
    assert np.array_equal(got, np.histogram(image / 510, 7, (0, 1))[0])


def density(y, x):
    v = y[:, None].astype(np.float64) - x[None]
    return np.where(np.abs(v) < 1, 0.9375 * (1 - v * v) ** 2, 0).prod(axis=2).sum(axis=1)


def points(count, dimensions):
    return np.random.default_rng(count).normal(0, 0.45, (count, dimensions)).astype(np.float32)


@pytest.mark.parametrize(
    "ny, nx, nd", [(1, 1, 1), (67, 130, 2), (9, 33, 3), (100, 9000, 4), (31, 500, 7), (5, 0, 2)]
)
def test_kde_matches_double_precision(each, ny, nx, nd):
    y, x = points(ny, nd), points(nx, nd) + np.float32(0.1)
    y[ny // 2, 0] = np.nan if ny > 1 else 0
    got = each.apply(y, f"kde:x={each.save('x.npy', x)}")
    assert got.dtype == np.float32 and got.shape == (ny,)
    assert np.allclose(got, density(y, x), rtol=1e-5, atol=1e-6)


def test_kde_is_the_same_on_three_contexts(each):
    y, x = points(1000, 4), points(777, 4)
    alone = each.apply(y, f"kde:x={each.save('x.npy', x)}")
    three = ",".join(["cpu" if each.device == "cpu" else "cuda:0"] * 3)
    each("run", "-d", three, each.save("y.npy", y), "-s", "kde:x=x.npy", "-o", "z.npy")
    assert np.allclose(alone, density(y, x), rtol=1e-5, atol=1e-6)
    assert np.array_equal(each.load("z.npy"), alone)
