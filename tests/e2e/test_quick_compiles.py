"""What keeps compiles short: a module in parts, plainer filters, and pixel steps kept apart."""

import os

import numpy as np
import pytest
import tifffile
from batches import Background, pixels
from harness import Cli, noise
from plugin_kit import PIXEL, ZEROS, counts
from test_standin_kernels import QuickStandIn, StandIn

QUICK = {"JITSVC_COMPILE": "quick"}
SAMPLE = "[plugin]\nkind = sample\n"
SITE = "[plugin]\nkind = library\n[constant gains]\ntype = float[2]\ndefault = 0, 0\n"
# Each has a table and a function of its own, under the same names as the other's.
ADDS = """
    __constant__ float table[2] = {{{offset}, 0}};
    __device__ __noinline__ float extra(int i) {{ return table[i] + gains[{gain}]; }}
    __device__ float4 {name}(const auto &src, int x, int y)
    {{
        float4 p = src.at(x, y);
        p.{channel} += extra(x > 100);
        return p;
    }}
"""
STEP = PIXEL + "[param by]\ntype = float\ndefault = 0\n"
FOLD = "__device__ float4 fold(float4 p, float by) { return {by - p.y, p.z, p.x, p.w}; }"


def test_parts_share_constants_and_an_edit_builds_only_its_own(each):
    each.use_one_device()
    each.plugin("site", SITE)
    each.plugin("first", SAMPLE, ADDS.format(name="first", channel="x", offset=10, gain=0))
    each.save("in.npy", ZEROS)
    steps = ("-p", "p", "-s", "first", "-s", "second", "--const", "gains=1,2", "--profile")
    for offset in (20, 30):
        source = ADDS.format(name="second", channel="y", offset=offset, gain=1)
        each.plugin("second", SAMPLE, source)
        done = each.run(
            "in.npy", *steps, "-o", "out.npy", env=QUICK | {"JITSVC_CACHE_DIR": "cache"}
        )
        assert (each.load("out.npy") == [11, offset + 2, 0]).all()
    assert counts(done) == (2, 1, 1)  # the edited plugin and its probe


@pytest.mark.nvrtc
def test_a_cached_part_keeps_nothing_of_the_module_that_it_was_built_for(tmp_path):
    gpu = QuickStandIn(tmp_path)
    gpu.save("in.npy", ZEROS)
    for name in "red", "green":  # together, their constants would not fit
        manifest = SAMPLE + f"[constant {name}_table]\ntype = float[10000]\n"
        source = f"""
            __device__ float4 {name}(const auto &src, int x, int y)
            {{
                return {{{name}_table[x] + {len(name)}, 0, 0, 1}};
            }}
        """
        gpu.plugin(name, manifest, source)
    for name in "red", "green":
        steps = ("-p", "p", "-s", "flip", "-s", name)
        gpu.run("in.npy", *steps, "-o", "out.npy")
        assert (gpu.load("out.npy") == [len(name), 0, 0]).all()


@pytest.mark.nvrtc
@pytest.mark.parametrize("state", ["", "__device__ float kept;"], ids=["copied", "stateful"])
def test_the_kernels_of_a_quick_plugin_share_its_functions_and_variables(tmp_path, state):
    gpu = QuickStandIn(tmp_path)
    manifest = "[plugin]\nkind = kernel\n[input src]\ntype = f32\n[output dst]\ntype = f32\n"
    manifest += "shape = 2\n[pass one]\nblock = 1\ngrid = 1\nargs = src, dst\n"
    manifest += "[pass two]\nblock = 1\ngrid = 1\nargs = src, dst\n"
    write, read = ("kept = 7;", "kept") if state else ("", "7")
    source = f"""
        {state}
        __constant__ float table[2] = {{10, 20}};
        __device__ __noinline__ float look(float i) {{ return table[(int)i] + JITSVC_QUICK; }}
        __global__ void one(const float *src, float *dst) {{ dst[0] = look(src[0]); {write} }}
        __global__ void two(const float *src, float *dst) {{ dst[1] = look(src[1]) + {read}; }}
    """
    gpu.plugin("both", manifest, source)
    gpu.save("in.npy", np.float32([1, 0]))
    gpu.run("in.npy", "-p", "p", "-s", "both", "-o", "out.npy")
    assert gpu.load("out.npy").tolist() == [21, 18]


def test_watch_keeps_pixel_steps_apart_with_the_same_result(each):
    each.plugin("fold", STEP, FOLD)
    each.plugin(
        "left",
        SAMPLE,
        "__device__ float4 left(const auto &s, int x, int y) { return s.at(x + 1, y); }",
    )
    image = noise(5, 7)
    steps = ("-p", "p", "-s", "fold:by=1", "-s", "left", "-s", "fold:by=1", "--profile")
    output = each.dir / "out.tif"
    with Background(each, "watch", each.save("in.npy", image), *steps, "-o", output) as run:
        run.until(lambda: "module loads" in run.log())
        assert "left" in run.log() and "left + fold" not in run.log()
    red, green, blue = np.moveaxis(image[:, [1, 2, 3, 4, 5, 6, 6]], 2, 0)
    assert np.array_equal(pixels(output), np.dstack([255 - blue, red, 255 - green]))


FILTERS = ("-s", "blur:1.5", "-s", "dim:0.9", "-s", "resize:0.7", "-s", "unsharp:2:amount=0.7")


def quick_and_full(gpu, image, steps):
    gpu.save("in.npy", image)
    for mode in ("quick", "full"):
        env = {"JITSVC_COMPILE": mode, "JITSVC_CACHE_DIR": gpu.dir / "cache"}
        done = gpu.run("in.npy", *steps, "--profile", "-o", f"{mode}.npy", env=env)
        assert counts(done)[1] == 1, "a full compile must not take the quick module"
    assert np.array_equal(gpu.load("quick.npy"), gpu.load("full.npy"))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_quick_filters_have_the_same_bits(tmp_path, dtype, channels):
    gpu = Cli(tmp_path, "cuda:0")
    for steps in (*FILTERS, "--type", "f32"), ("-s", "unsharp:amount=0.7", "--type", "f32"):
        quick_and_full(gpu, noise(37, 301, channels, dtype), steps)


@pytest.mark.parametrize(
    "device",
    [
        pytest.param("stand-in", marks=pytest.mark.nvrtc),
        pytest.param("real", marks=pytest.mark.gpu),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "channels", "steps"),
    [
        (np.uint8, 3, ["blur:sigma=30:radius=150"]),  # more taps than a block has threads
        (np.uint16, 1, ["resize:width=3:height=2"]),
        (np.uint8, 4, ["resize:width=701:height=23:filter=bicubic"]),
        (np.float32, 1, ["resize:0.4"]),
        (np.uint8, 3, ["gamma:2", "blur:1", "invert", "flip", "blur:2", "dim:0.5"]),
    ],
)
def test_quick_filters_have_the_same_bits_at_any_reach(tmp_path, device, dtype, channels, steps):
    gpu = QuickStandIn(tmp_path) if device == "stand-in" else Cli(tmp_path, "cuda:0")
    image = noise(10, 523, channels, dtype)
    if dtype == np.float32:
        image[4, 130] = np.inf  # which must not reach the outputs that give it no weight
    flags = [word for step in steps for word in ("-s", step)]
    quick_and_full(gpu, image, (*flags, "--type", "f32"))


@pytest.mark.nvrtc
def test_the_parts_of_a_module_compile_each_unit_once(tmp_path):
    gpu = QuickStandIn(tmp_path)
    gpu.save("in.npy", noise(9, 21, 3))
    steps = ("-s", "resize:0.5", "-s", "unsharp", "--profile")
    done = gpu.run("in.npy", *steps, "-o", "out.npy")
    assert counts(done) == (3, 1, 1)  # the two plugins and the constants


@pytest.mark.nvrtc
def test_a_small_job_gets_a_quick_compile_and_a_profile_a_full_one(tmp_path):
    gpu, env = StandIn(tmp_path), {"JITSVC_COMPILE": "auto", "JITSVC_CACHE_DIR": "cache"}
    gpu.save("in.npy", noise(9, 21, 2, np.float32))
    steps = ("-s", "unsharp:amount=0.7", "-s", "flip")

    def run(name, *more):
        return gpu.run("in.npy", *steps, *more, "-o", name, env=env, keep=False).stderr

    assert "compiling" in run("quick.npy")
    assert "compiling" not in run("again.npy")
    assert "compiling" in run("full.npy", "--profile")
    assert np.array_equal(gpu.load("quick.npy"), gpu.load("full.npy"))


@pytest.mark.nvrtc
def test_a_large_job_does_not_keep_the_quick_module_of_its_preview(tmp_path):
    gpu, env = StandIn(tmp_path), {"JITSVC_COMPILE": "auto", "JITSVC_CACHE_DIR": "cache"}
    (gpu.dir / "in").mkdir()
    for index in range(20):
        tifffile.imwrite(gpu.dir / f"in/{index}.tif", noise(4, 8, 1, np.float32))
        os.truncate(gpu.dir / f"in/{index}.tif", 4 << 20)
    job = ("in", "-s", "blur", "-o", "out/")
    gpu.run(*job, "--preview", "sheet.png", env=env, keep=False)
    assert "compiling" not in gpu.run(*job, "--profile", env=env, keep=False).stderr


def test_an_unknown_kind_of_compile_is_refused(cli):
    command = (cli.save("in.npy", ZEROS), "-s", "invert", "-o", "out.npy")
    done = cli.run(*command, env={"JITSVC_COMPILE": "fast"}, status=2)
    assert 'JITSVC_COMPILE is "fast", expected auto, quick or full' in done.stderr
