"""local_threshold and clahe, against scikit-image."""

import filter_references as references
import numpy as np
import pytest
from harness import from_unit, noise, to_unit
from scipy import ndimage
from test_filter_gaps import holes, mean_of_valid
from test_tiles import check_same, save, write_pipeline
from workbench import apply_steps, apply_to_tiffs, assert_matches


def scene(height, width, channels, dtype):
    """Noise on a slope, and a level patch."""
    slope = np.linspace(0.1, 0.6, width)[:, None]
    values = slope + 0.3 * np.atleast_3d(noise(height, width, channels, np.float32)) ** 3
    values[: height // 2, : width // 3] = 0.25
    return from_unit(values if channels > 1 else values[..., 0], dtype)


def check(cli, images, steps):
    exposure, filters = (pytest.importorskip(f"skimage.{m}") for m in ("exposure", "filters"))
    for step, name, got in apply_steps(cli, images, steps):
        image, settings = images[name], references.settings_of(step)
        if step.startswith("clahe"):
            want = from_unit(exposure.equalize_adapthist(image, **settings), image.dtype)
            assert_matches(got, want, (step, name))
            continue
        values, result = to_unit(image).astype(np.float64), settings.pop("result", "mask")
        # SciPy's median does not mirror an image rightly when the block is many times its size.
        block = settings["block_size"]
        level = filters.threshold_local(np.pad(values, block, mode="symmetric"), **settings)
        level = level[block:-block, block:-block]
        if result == "level":
            assert_matches(got, from_unit(level, image.dtype), (step, name))
        else:
            clear = (np.abs(values - level) > 2e-6) | (np.abs(values - level) < 1e-12)
            want = from_unit(1.0 * (values > level + 1e-12), image.dtype)
            assert clear.mean() > 0.95 and (got == want)[clear].all(), (step, name)


def scenes(channels, dtype):
    sizes = [(1, 1), (2, 3), (9, 1), (100, 141)]
    return {f"{h}x{w}-{channels}": scene(h, w, channels, dtype) for h, w in sizes}


def test_local_thresholds(each):
    steps = [
        f"local_threshold method={method} {settings}"
        for method in ("gaussian", "mean", "median")
        for settings in ("block_size=3", "block_size=9 offset=-0.01", "block_size=21 result=level")
    ]
    check(each, scenes(1, np.uint16), steps)


def test_an_even_block_is_refused(cli):
    cli.save("a.npy", noise(9, 14))
    done = cli.run("a.npy", "-s", "local_threshold:block_size=4", "-o", "b.npy", status=2)
    assert "block_size is 4, expected an odd number" in done.stderr


def check_levels_of_valid(cli):
    methods = ["mean", "median"]
    image = np.where(holes(22, 46), np.float32("nan"), scene(22, 46, 1, np.float32))
    steps = [f"local_threshold block_size=5 result=level method={method}" for method in methods]
    for step, _, got in apply_to_tiffs(cli, {"holes": image}, steps, no_data="nan"):
        if step.endswith("mean"):
            want = mean_of_valid(image, lambda plane: ndimage.uniform_filter(plane, 5))
        else:
            want = ndimage.generic_filter(image, lambda v: np.sort(v)[np.isfinite(v).sum() // 2], 5)
        assert_matches(got, np.where(np.isnan(image), image, want).astype(np.float32), step)


def test_local_levels_leave_no_data_out(each):
    check_levels_of_valid(each)


def test_clahe(each):
    steps = [
        "clahe",
        "clahe kernel_size=100",
        "clahe kernel_size=33 clip_limit=0.03 nbins=64",
        "clahe kernel_size=16 clip_limit=0.002 nbins=1000",
        "clahe kernel_size=7 clip_limit=0",
    ]
    check(each, scenes(1, np.uint16) | {"rgb": scene(40, 50, 3, np.float32)}, steps)


def test_clahe_in_tiles(each):
    """The last regions mirror pixels of other tiles, and the largest mirrors them many times."""
    save(each, "a", scene(333, 515, 1, np.uint16), tile=(32, 32))
    write_pipeline(each, {f"k{k}": [f"clahe kernel_size={k} nbins=64"] for k in (0, 110, 1500)})
    check_same(each, ["300K"])


def test_clahe_leaves_hidden_pixels_out(each):
    """With whole regions hidden, the rest comes out as it does alone."""
    grey = scene(32, 48, 1, np.uint8)
    shown = np.dstack([grey, np.full_like(grey, 255)])
    wider = np.hstack([shown, np.dstack([noise(32, 32, 1), np.zeros((32, 32), np.uint8)])])
    steps = ["clahe kernel_size=16"]
    (*_, alone), (*_, got) = apply_steps(each, {"shown": shown, "wider": wider}, steps)
    assert not np.array_equal(alone, shown)
    assert_matches(got, np.hstack([alone, wider[:, 48:]]), steps)
