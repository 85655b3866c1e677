"""fft, ifft and lowpass, against NumPy."""

import numpy as np
from harness import assert_close, noise
from workbench import apply_steps, as_rgba, as_stored, assert_matches, mixed_images, with_colours

POWERS_OF_TWO = [(1,), (2,), (4096,), (64, 128), (8, 16, 32)]
PRIMES = [(3,), (97,), (1009,), (31, 53), (7, 11, 13)]
OTHERS = [(360,), (1, 17), (17, 1), (6, 1, 10), (5, 4, 3)]


def test_transforms_match_numpy_at_any_size(each):
    rng = np.random.default_rng(0)
    arrays = {
        "x".join(map(str, shape)): (rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(
            np.complex64
        )
        for shape in POWERS_OF_TWO + PRIMES + OTHERS
    }
    arrays |= {
        "complex128": rng.normal(size=(9, 8)) + 1j,
        "float64": rng.normal(size=101),
        "float32": rng.normal(size=(16, 5)).astype(np.float32),
        "int16": rng.integers(-999, 999, (3, 4, 5), np.int16),
        "uint8": noise(12, 7, 1),
    }
    references = {"fft": np.fft.fftn, "ifft": np.fft.ifftn}
    for step, name, got in apply_steps(each, arrays, references):
        want = references[step](arrays[name].astype(np.complex128))
        assert_close(got, want.astype(np.complex64), tolerance=1e-5 * np.abs(want).max())


def test_a_steps_image_goes_there_and_back(each):
    image = noise(13, 16, 1)
    got = each.apply(image, "invert", "fft", "ifft")
    assert_close(got, (1 - image / 255).astype(np.complex64))


def test_four_dimensions_are_refused(cli):
    array = np.zeros((2, 2, 2, 2), np.float32)
    done = cli.run(cli.save("a.npy", array), "-s", "fft", "-o", "b.npy", status=1)
    assert "1 to 3" in done.stderr


def lowpass(colours, gain, pad):
    height, width = colours.shape[:2]
    padded = np.pad(colours, ((pad, pad), (pad, pad), (0, 0)), "edge")
    f = np.hypot(np.fft.fftfreq(height + 2 * pad)[:, None], np.fft.fftfreq(width + 2 * pad))
    spectrum = np.fft.fft2(padded, axes=(0, 1)) * gain(f)[..., None]
    return np.fft.ifft2(spectrum, axes=(0, 1)).real[pad : pad + height, pad : pad + width]


def test_lowpass_matches_numpy(each):
    images = mixed_images()
    steps = {
        "lowpass": (lambda f: 1 / (1 + (f / 0.1) ** 4), 0),
        "lowpass cutoff=0.3 order=1 pad=5": (lambda f: 1 / (1 + (f / 0.3) ** 2), 5),
        "lowpass cutoff=0.2 filter=gaussian": (lambda f: np.exp(-0.5 * (f / 0.2) ** 2), 0),
        "lowpass cutoff=0.25 filter=ideal": (lambda f: 1.0 * (f <= 0.25), 0),
    }
    for step, name, got in apply_steps(each, images, steps):
        pixels = as_rgba(images[name])
        want = with_colours(pixels, lowpass(pixels[..., :3], *steps[step]))
        assert_matches(got, as_stored(want, images[name]), (step, name))
