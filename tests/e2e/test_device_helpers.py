"""The conversions and the wide and tiled accesses that include/jitsvc/ gives to every kernel."""

import numpy as np
import pytest
from harness import noise
from workbench import apply_steps


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_every_level_converts_exactly_and_back(each, dtype):
    top = np.iinfo(dtype).max
    # Long enough for the wide path, with a tail for the narrow one.
    levels = np.resize(np.arange(top + 1, dtype=dtype), (1, 65536 + 300))
    floats = each.apply(levels, "dim:factor=1", options=["--type", "f32"])
    assert np.array_equal(floats, levels.astype(np.float32) / np.float32(top))
    name = "u8" if dtype == np.uint8 else "u16"
    halves = ((levels + 0.5) / top).astype(np.float32)
    odd = np.resize(np.float32([np.nan, np.inf, -np.inf, -0.0, -1, 2, 1e30]), levels.shape)
    given = np.vstack([floats, halves, odd])
    want = np.rint(np.nan_to_num(given).clip(0, 1) * np.float32(top)).astype(dtype)
    assert np.array_equal(each.apply(given, "dim:factor=1", options=["--type", name]), want)


SHIFT_MANIFEST = """
[plugin]
kind = kernel
[param by]
type = int
[input src]
type = image
[output dst]
type = image
[pass shift]
block = 1
grid = ceil(w / 8), h
args = src, dst, by
[pass shift_tiles]
backends = cpu
block = 1
grid = ceil(w / 256), floor(h / 2)
args = src, dst, by
"""

SHIFT_SOURCE = """
__global__ void shift(const auto &src, const auto &dst, int by)
{
    int x = blockIdx.x * 8, y = blockIdx.y;
    float4 pixels[8];
    jitsvc::read(src, x + by, y + by, pixels);
    jitsvc::write(dst, x, y, pixels);
}
#if JITSVC_CPU
__global__ void shift_tiles(const auto &src, const auto &dst, int by)
{
    int x = blockIdx.x * 256, y = 2 * blockIdx.y, count = min(256, dst.width - x);
    jitsvc::tile t;
    jitsvc::read(src, x + by, y + by, count, t);
    jitsvc::write(dst, x, y, count, t);
}
#endif
"""


def test_wide_and_tiled_access_repeats_the_edge(each, monkeypatch):
    each.plugin("shift", SHIFT_MANIFEST, SHIFT_SOURCE)
    images = {
        f"{np.dtype(dtype)}-{width}": noise(5, width, channels, dtype)
        for channels, dtype in [(3, np.uint8), (1, np.uint16), (2, np.float32)]
        for width in (1, 7, 16, 267)
    }
    steps = [f"shift by={by}" for by in (0, 1, -3, 300, -300)]
    monkeypatch.setenv("JITSVC_PLUGIN_PATH", str(each.dir / "p"))
    for step, name, got in apply_steps(each, images, steps):
        image, by = images[name], int(step.partition("=")[2])
        rows, columns = ((np.arange(n) + by).clip(0, n - 1) for n in image.shape[:2])
        assert np.array_equal(got, image[rows][:, columns]), (step, name)


@pytest.mark.parametrize("step", ["dim:factor=", "convolve:kernel="])
def test_wide_stores_still_notice_clipping(each, step):
    name = each.save("a.npy", noise(700, 1024))
    for gain, warned in [(1, False), (4, True)]:
        assert ("stretch" in each.run(name, "-s", f"{step}{gain}", "-o", "b.npy").stderr) == warned
