"""crop, flip, pad and rotate, against NumPy and SciPy."""

import numpy as np
import pytest
from harness import noise
from scipy import ndimage
from workbench import apply_steps, as_rgba, as_stored, assert_matches, mixed_images, with_colours


def framed(pixels, fill, widths):
    planes = [np.pad(pixels[..., i], widths, constant_values=fill[i]) for i in range(4)]
    return np.dstack(planes)


def padded_by(mode):
    # Before version 2, NumPy gets a border wrong that is both lopsided and wider than the image.
    return lambda p: np.pad(p, ((40, 40), (17, 17), (0, 0)), mode)[:-38, 14:]


# These only move pixels, so every bit must survive, and NaN must not spread.
MOVES = {
    "crop": lambda p: p,
    "crop width=1 height=1": lambda p: p[:1, :1],
    "flip": np.fliplr,
    "flip direction=vertical": np.flipud,
    "flip direction=both": lambda p: p[::-1, ::-1],
    "pad all=2": lambda p: framed(p, (0, 0, 0, 0), 2),
    "pad all=1 left=3 top=0 fill=1": lambda p: framed(p, (1, 1, 1, 1), ((0, 1), (3, 1))),
    "pad right=2 fill=1,0,0.2,0.4": lambda p: framed(p, (1, 0, 0.2, 0.4), ((0, 0), (0, 2))),
    **{
        f"pad top=40 bottom=2 left=3 right=17 mode={mode}": padded_by(mode)
        for mode in ("edge", "reflect", "symmetric", "wrap")
    },
    "rotate angle=0": lambda p: p,
    "rotate angle=90": np.rot90,
    "rotate angle=180": lambda p: np.rot90(p, 2),
    "rotate angle=-90": lambda p: np.rot90(p, -1),
    "rotate angle=990": lambda p: np.rot90(p, 11),
}


def test_moved_pixels_are_unchanged(each):
    images = mixed_images()
    for step, name, got in apply_steps(each, images, MOVES):
        want = as_stored(MOVES[step](as_rgba(images[name])), images[name])
        assert_matches(got, want, (step, name), tolerance=0)


def test_crop_takes_the_rectangle(each):
    image = noise(19, 271)
    steps = {
        "crop left=5 top=3 width=259 height=7": image[3:10, 5:264],
        "crop left=100 top=18": image[18:, 100:],
    }
    for step, _, got in apply_steps(each, {"image": image}, steps):
        assert_matches(got, steps[step], step, tolerance=0)


@pytest.mark.parametrize("rectangle", ["left=6", "top=1:height=4", "width=7", "left=2147483647"])
def test_crop_refuses_to_reach_outside(cli, rectangle):
    done = cli.run(
        cli.save("a.npy", noise(4, 6)), "-s", f"crop:{rectangle}", "-o", "b.npy", status=1
    )
    assert "reaches outside the image, which is 6x4" in done.stderr


def rotated(pixels, angle, fill, expand=True, order=1):
    def turn(planes, outside):
        options = {"reshape": expand, "order": order, "mode": "grid-constant"}
        return np.dstack(
            [ndimage.rotate(planes[..., i], angle, cval=outside[i], **options) for i in range(4)]
        )

    if order == 0:
        return turn(pixels, fill)
    weighted = with_colours(pixels, pixels[..., :3] * pixels[..., 3:])
    result = turn(weighted, [*np.multiply(fill[:3], fill[3]), fill[3]])
    alpha = result[..., 3:]
    return with_colours(result, result[..., :3] / np.where(alpha > 0, alpha, np.inf))


def test_rotate_matches_scipy(each):
    images = mixed_images()
    images["rgba32"] = np.nan_to_num(images["rgba32"])
    steps = {
        "rotate angle=33": {"angle": 33},
        "rotate angle=-101.5 expand=false fill=1,0.5,0": {"angle": -101.5, "expand": False},
        "rotate angle=90 expand=false": {"angle": 90, "expand": False},
        "rotate angle=200 filter=nearest": {"angle": 200, "order": 0},
    }
    for step, name, got in apply_steps(each, images, steps):
        fill = (1, 0.5, 0, 1) if "fill" in step else (0, 0, 0, 0 if name == "rgba32" else 1)
        want = rotated(as_rgba(images[name]), fill=fill, **steps[step])
        assert_matches(got, as_stored(want, images[name]), (step, name))
