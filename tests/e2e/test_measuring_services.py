"""stats, percentile and otsu, against NumPy."""

import numpy as np
import pytest
from harness import noise
from workbench import as_rgba, channels_of, measure, mixed_images, otsu_level, wild_floats

STATS = ["count", "min", "max", "mean", "std"]
CHANNELS = ["red", "green", "blue", "alpha"]


def awkward_images():
    """The mixed images, and others of the same formats that take several blocks or are extreme."""
    rng = np.random.default_rng(0)
    two_kinds = np.where(rng.random((300, 2100)) < 0.3, 30000, 9000)
    return mixed_images() | {
        "large16": rng.normal(two_kinds, 2000).clip(0, 65535).astype(np.uint16),
        "blank8": np.full((40, 30, 3), 77, np.uint8),
        "large32": wild_floats(270, 1030, 4),
        "blank32": np.full((3, 5, 4), -2.5, np.float32),
        "void32": np.full((3, 5, 4), np.nan, np.float32),
        "faint32": (1e6 + noise(50, 60, 4, np.float32)).astype(np.float32),
        "vast32": (rng.normal(size=(40, 50, 4)) * 10 ** rng.uniform(-30, 30, (40, 50, 4))).astype(
            np.float32
        ),
    }


def settings_of(step):
    return dict(setting.split("=") for setting in step.split()[1:])


def samples_of(image, step, native=False, mask=None):
    """What a step is to measure, as float64."""
    pixels = as_rgba(image, native)
    if channel := settings_of(step).get("channel"):
        samples = pixels[..., CHANNELS.index(channel)]
    else:
        samples = pixels[..., : 3 if channels_of(image) > 2 else 1]
    samples = samples if mask is None else samples[mask > 0]
    return samples[~np.isnan(samples)]


def stats_of(samples, step, floats):
    if samples.size == 0:
        return [0, np.nan, np.nan, np.nan, np.nan]
    return [samples.size, samples.min(), samples.max(), samples.mean(), samples.std()]


def percentiles_of(samples, step, floats):
    settings = {"low": 1, "high": 99} | settings_of(step)
    percents = [float(settings["low"]), float(settings["high"])]
    return np.percentile(samples, percents) if samples.size else [np.nan, np.nan]


def otsu_of(samples, step, floats):
    return [otsu_level(samples, int(settings_of(step).get("bins", 256)) if floats else None)]


MEASURES = {
    "stats": (STATS, stats_of, []),
    "percentile": (["low", "high"], percentiles_of, ["low=0 high=100", "low=50 high=99.8"]),
    "otsu": (["level"], otsu_of, ["bins=2", "bins=5000"]),
}


def check(cli, service, images, settings, native=False, mask=None):
    outputs, reference, _ = MEASURES[service]
    steps = [f"{service} {setting}" for setting in settings]
    for (step, name), got in measure(cli, images, steps, outputs, native).items():
        samples = samples_of(images[name], step, native, mask)
        want = reference(samples, step, floats=images[name].dtype.kind == "f")
        # An integer sample is rounded to a float on its way in, and so are some results.
        np.testing.assert_allclose(got, want, rtol=2e-7, atol=1e-12, err_msg=f"{step} on {name}")


@pytest.mark.parametrize("service", MEASURES)
def test_measures_match_numpy(each, service):
    settings = ["", "channel=green", "channel=alpha", *MEASURES[service][2]]
    check(each, service, awkward_images(), settings)


@pytest.mark.parametrize("service", MEASURES)
def test_measures_give_native_counts_under_a_mask(each, service):
    mask = noise(45, 301, 1) // 128
    each.save("mask.npy", mask)
    settings = ["mask=mask.npy", "mask=mask.npy channel=alpha"]
    check(each, service, {"grey_alpha16": noise(45, 301, 2, np.uint16)}, settings, True, mask)


def test_percentiles_of_floats_are_exact(each):
    # Neighbouring ranks differ only in the last digit of their keys, on both sides of zero.
    tiny = np.arange(1, 3001, dtype=np.uint32).view(np.float32)
    values = np.concatenate([tiny, -tiny, 1 + tiny * 2.0**63 * 2.0**63, [np.inf, -np.inf, 0]])
    values = np.random.default_rng(0).permutation(values).astype(np.float32)
    image = np.repeat(values.reshape(3, -1, 1), 4, axis=2)
    percents = [(0.1, 20), (33.3, 33.4), (50, 99.9)]
    steps = [f"percentile low={low} high={high} channel=red" for low, high in percents]
    results = measure(each, {"image": image}, steps, ["low", "high"])
    for step, pair in zip(steps, percents, strict=True):
        want = np.percentile(values.astype(np.float64), pair)
        np.testing.assert_allclose(results[step, "image"], want, rtol=1e-12, equal_nan=False)


def test_infinities_count_in_stats_but_not_in_otsu(each):
    image = np.repeat(np.array([[np.inf, 0, 0, 1, 1]], np.float32)[..., None], 4, axis=2)
    stats = measure(each, {"image": image}, ["stats"], STATS)["stats", "image"]
    np.testing.assert_array_equal(stats, [15, 0, np.inf, np.inf, np.nan])
    assert measure(each, {"image": image}, ["otsu"], ["level"])["otsu", "image"] == [0.5 / 256]


def test_every_run_gives_the_same_bits(each):
    image = wild_floats(270, 1030, 4)
    results = measure(each, {f"copy{i}": image for i in range(6)}, ["stats"], STATS)
    assert len({values.tobytes() for values in results.values()}) == 1


def test_sums_stay_accurate_at_100_megapixels(each):
    # Repeating a tile leaves its statistics as they are, so the reference is cheap.
    tile = 65000 + noise(100, 100, 1, np.uint16) % 7
    each.write(
        "large.ini",
        """
        [step large]
        service = pad
        right = 9900
        bottom = 9900
        mode = wrap

        [step all]
        service = stats

        [table]
        file = table.csv
        columns = @all.count, @all.mean, @all.std
        """,
    )
    each.run("large.ini", each.save("tile.npy", tile))
    got = np.loadtxt(each.dir / "table.csv", delimiter=",", skiprows=1)
    samples = (tile / 65535).astype(np.float32).astype(np.float64)
    np.testing.assert_allclose(got, [1e8, samples.mean(), samples.std()], rtol=1e-9)


def test_measures_after_other_steps(each):
    image = noise(33, 7, 1, np.uint16)
    each.write(
        "after.ini",
        """
        [step moved]
        service = flip

        [step of_levels]
        service = otsu

        [step computed]
        service = invert
        in = @moved

        [step of_floats]
        service = otsu

        [step negative]
        service = invert
        in = @input

        [step ranks]
        service = percentile

        [table]
        file = table.csv
        columns = @of_levels, @of_floats, @ranks.low, @ranks.high
        """,
    )
    each.run("after.ini", each.save("a.npy", image))
    v = image / 65535
    want = [otsu_level(v), otsu_level(1 - v, bins=256), *np.percentile(1 - v, [1, 99])]
    got = np.loadtxt(each.dir / "table.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(got, want, atol=2e-7)
