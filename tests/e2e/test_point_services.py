"""The shipped services that work pixel by pixel, against NumPy in double precision."""

import numpy as np
import pytest
from harness import noise
from workbench import (
    apply_steps,
    as_rgba,
    as_stored,
    assert_matches,
    mixed_images,
    tetrahedral,
    with_colours,
)

LUT = np.random.default_rng(0).random((4, 4, 4, 3)).round(6)
DOMAIN_MIN, DOMAIN_MAX = np.array([0.1, 0, -0.2]), np.array([0.9, 1, 1.2])

# Entries 0, 85, 170 and 255 of Matplotlib's maps.
MAPS = {
    "viridis": ["440154", "31688e", "35b779", "fde725"],
    "plasma": ["0d0887", "9c179e", "ed7953", "f0f921"],
    "inferno": ["000004", "781c6d", "ed6925", "fcffa4"],
    "magma": ["000004", "721f81", "f1605d", "fcfdbf"],
}


def mean(v):
    return v.mean(axis=-1, keepdims=True)


def power(v, exponent):
    return np.sign(v) * np.abs(v) ** exponent


def three_colours(v):
    stops = np.array([[0, 0, 1], [1, 1, 0.5], [0.25, 0, 0]])
    return np.dstack([np.interp(mean(v), [0.2, 0.5, 0.8], stops[:, i]) for i in range(3)])


# What each step does to colours that are fractions of full scale. These have no setting in the
# image's own units, so they do the same under `range = native`.
UNITLESS = {
    "invert": lambda v: 1 - v,
    "gamma gamma=1.2": lambda v: power(v, 1 / 1.2),
    "gamma gamma=0.4": lambda v: power(v, 2.5),
    "levels gamma=2": lambda v: np.sqrt(np.clip(v, 0, 1)),
    "clamp": lambda v: np.clip(v, 0, 1),
    "threshold": lambda v: 1.0 * (v > 0.5),
    "stretch": lambda v: np.clip(v, 0, 1),
    "srgb_to_linear": lambda v: np.where(v <= 0.04045, v / 12.92, power((v + 0.055) / 1.055, 2.4)),
    "linear_to_srgb": lambda v: np.where(
        v <= 0.0031308, 12.92 * v, 1.055 * power(v, 1 / 2.4) - 0.055
    ),
    "colormap colours=0,1,0,1,0,0": lambda v: np.clip(mean(v), 0, 1) * (1, -1, 0) + (0, 1, 0),
    "lut3d file=look.cube": lambda v: tetrahedral(
        LUT, (v - DOMAIN_MIN) / (DOMAIN_MAX - DOMAIN_MIN)
    ),
}
STEPS = UNITLESS | {
    "dim": lambda v: v / 2,
    "dim factor=1.7": lambda v: v * 1.7,
    "grey": mean,
    "grey weights=bt601": lambda v: v @ [[0.299], [0.587], [0.114]],
    "grey weights=bt709": lambda v: v @ [[0.2126], [0.7152], [0.0722]],
    "rgb": lambda v: v,
    "saturation amount=1.3": lambda v: mean(v) + 1.3 * (v - mean(v)),
    "levels low=0.1 high=0.7 gamma=0.8 out_low=0.9 out_high=0.2": (
        lambda v: 0.9 - 0.7 * np.clip((v - 0.1) / 0.6, 0, 1) ** 1.25
    ),
    "clamp low=-0.1 high=0.6": lambda v: np.clip(v, -0.1, 0.6),
    "threshold level=0.25 out_high=0.6": lambda v: 0.6 * (v > 0.25),
    "stretch low=0.2 high=0.7": lambda v: np.clip((v - 0.2) / 0.5, 0, 1),
    "stretch low=0.7 high=0.2 clip=false": lambda v: (0.7 - v) / 0.5,
    "stretch low=0.25 high=0.25": lambda v: np.heaviside(v - 0.25, 0),
    "colormap low=0.2 high=0.8 colours=0,0,1,1,1,0.5,0.25,0,0": three_colours,
    "expr code=k1*v*v+k2*0.5 k1=0.8 k2=0.3": lambda v: 0.8 * v * v + 0.15,
}
MAKES_COLOUR = {"grey": False, "rgb": True, "colormap": True, "lut3d": True}


def write_cube(cli):
    triples = LUT.transpose(2, 1, 0, 3).reshape(-1, 3)
    lines = [
        "LUT_3D_SIZE 4",
        "DOMAIN_MIN " + " ".join(map(str, DOMAIN_MIN)),
        "DOMAIN_MAX " + " ".join(map(str, DOMAIN_MAX)),
        *(" ".join(f"{v:.6f}" for v in triple) for triple in triples),
    ]
    cli.write("look.cube", "\n".join(lines) + "\n")


def check_steps(cli, images, steps, native=False):
    write_cube(cli)
    for step, name, got in apply_steps(cli, images, steps, native):
        pixels = as_rgba(images[name])
        pixels = with_colours(pixels, steps[step](pixels[..., :3]))
        want = as_stored(pixels, images[name], MAKES_COLOUR.get(step.split()[0]))
        assert_matches(got, want, (step, name))


def test_each_service_matches_its_formula(each):
    check_steps(each, mixed_images(), STEPS)


def test_native_counts_are_fractions_of_the_types_maximum(each):
    check_steps(each, {"grey_alpha16": noise(5, 67, 2, np.uint16)}, UNITLESS, native=True)


def test_named_colour_maps_are_matplotlibs(each):
    ramp = np.array([[0, 85, 170, 255]], np.uint8)
    steps = {f"colormap map={name}": colours for name, colours in MAPS.items()}
    steps["colormap"] = MAPS["viridis"]
    for step, _, got in apply_steps(each, {"ramp": ramp}, steps):
        assert [pixel.tobytes().hex() for pixel in got[0]] == steps[step], step


def test_expr_may_give_a_truth_value_colours_or_a_pixel(each):
    image = noise(3, 5, 4, np.float32)
    r, g, b, a = np.moveaxis(image, -1, 0)
    steps = {
        "expr code=v>p.y": np.dstack([r > g, g > g, b > g, a]),
        "expr code=make_float3(max(0,g),min(b*1.0,1),clamp(r,0,max(1,2)))": np.dstack([g, b, r, a]),
        "expr code=make_float4(a,b,g,r)": np.dstack([a, b, g, r]),
    }
    for step, _, got in apply_steps(each, {"image": image}, steps):
        assert_matches(got, steps[step], step, tolerance=0)


def test_neutral_settings_change_no_bit(each):
    image = noise(4, 50, 1, np.float32) * 1000 - 300
    steps = ["dim factor=1", "gamma gamma=1", "saturation amount=1", "grey", "grey weights=bt601"]
    for step, _, got in apply_steps(each, {"image": image}, steps):
        assert_matches(got, image, step, tolerance=0)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("gamma:gamma=0", "gamma is 0"),
        ("clamp:low=0.7:high=0.2", "low is 0.7, which is above high, 0.2"),
        ("levels:low=0.7:high=0.2", "swap out_low and out_high"),
        ("colormap:colours=0,0,0,1", "red, green and blue for each"),
        ("lut3d:file=missing.cube", "missing.cube"),
        ("expr:code=v*gain", "gain"),
    ],
)
def test_bad_settings_are_refused_before_anything_runs(cli, step, message):
    done = cli.run(cli.save("a.npy", noise(2, 2)), "-s", step, "-o", "b.npy", status=2)
    assert message in done.stderr
