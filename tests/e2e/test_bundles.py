"""Pipelines compiled ahead of time."""

import json
import shutil
import struct

import numpy as np
import pytest
from harness import ROOT, assert_close, from_unit, noise, to_unit

pytestmark = pytest.mark.nvrtc
STORED = ROOT / "tests/data/bundle-1"
SHADE = np.linspace(0, 1, 6 * 7, dtype=np.float32).reshape(6, 7)


def make(cli, *options):
    """Bundles the stored pipeline, and removes all that it was made from."""
    shutil.copytree(STORED / "source", cli.dir / "source")
    cli.save("source/shade.npy", SHADE)
    cli("bundle", "source/pipeline.ini", *options, "-o", "made.jsb")
    shutil.rmtree(cli.dir / "source")
    return (cli.dir / "made.jsb").read_bytes()


def expected(image, factor=0.5, lift=0.25):
    return from_unit((to_unit(image) * factor + lift) ** 2 * SHADE[..., None], image.dtype)


def without_compiler(cli):
    return {"JITSVC_CUDA_DIR": cli.dir / "nowhere", "JITSVC_CACHE_DIR": cli.dir / "empty"}


def test_a_bundle_holds_cubins_and_neither_source_nor_ptx(cli):
    data = make(cli, "--arch", "sm_80,sm_90", "--formats", "rgb8")
    assert b"\x7fELF" in data
    for text in (b"__device__", b"a comment in the source", b".entry", b".target sm", b"ld.global"):
        assert text not in data
    listed = json.loads(cli("info", "made.jsb", "--json").stdout)
    assert (listed["cubins"], listed["ptx"]) == (["sm_80", "sm_90"], [])
    assert listed["formats"] == "rgb8" and listed["files"] == ["shaded.shade"]
    assert listed["plugins"] == ["curves", "lifted", "shaded"]
    assert "sm_80, sm_90" in cli("info", "made.jsb").stdout


def test_ptx_is_added_for_the_newest_architecture_on_request(cli):
    data = make(cli, "--arch", "sm_90,sm_80", "--formats", "rgb8", "--ptx")
    assert b".target sm_90" in data and b".target sm_80" not in data


def test_damage_and_wrong_use_are_named(cli):
    data = (STORED / "stored.jsb").read_bytes()
    flipped = bytearray(data)
    flipped[len(data) // 2] ^= 1
    for content, message in (
        (flipped, "checksum"),
        (data[:-100], "checksum"),
        (b"text", "not a bundle"),
    ):
        (cli.dir / "bad.jsb").write_bytes(content)
        assert message in cli("info", "bad.jsb", status=2).stderr
    assert struct.unpack_from("<Q", data, 8) == (1,)
    cli.save("in.npy", noise(6, 7))
    assert "GPUs only" in cli.run(STORED / "stored.jsb", "in.npy", "-o", "out.npy", status=2).stderr
    bundle = ("bundle", "-s", "invert", "-o", "x.jsb")
    assert "--arch" in cli(*bundle, status=2).stderr
    assert (
        "'cmyk8' is no format"
        in cli(*bundle, "--arch", "sm_80", "--formats", "cmyk8", status=2).stderr
    )


@pytest.mark.gpu
def test_a_bundle_runs_with_only_the_driver(cli):
    cli.device = "cuda"
    make(cli, "--arch", "sm_80,sm_90", "--ptx")
    env = without_compiler(cli)
    for dtype in (np.uint8, np.uint16):
        image = noise(6, 7, 3, dtype)
        cli.run("made.jsb", cli.save("in.npy", image), "-o", "out.npy", env=env)
        assert_close(cli.load("out.npy"), expected(image))
    cli.run(
        "made.jsb",
        "in.npy",
        "--set",
        "lifted.factor=0.1",
        "--const",
        "lift=0.5",
        "-o",
        "out.npy",
        env=env,
    )
    assert_close(cli.load("out.npy"), expected(image, 0.1, 0.5))
    cli.save("float.npy", noise(6, 7, 3, np.float32))
    message = cli.run("made.jsb", "float.npy", "-o", "no.npy", env=env, status=1).stderr
    assert "no code" in message and "RGB f32" in message and not (cli.dir / "no.npy").exists()


@pytest.mark.gpu
def test_the_stored_bundle_still_runs(cli):
    cli.device = "cuda"
    image = noise(6, 7)
    cli.run(
        STORED / "stored.jsb", cli.save("in.npy", image), "-o", "out.npy", env=without_compiler(cli)
    )
    assert_close(cli.load("out.npy"), expected(image))


@pytest.mark.gpu
def test_a_gpu_without_code_is_named(cli):
    cli.device = "cuda"
    make(cli, "--arch", "sm_120", "--formats", "rgb8")
    done = cli.run("made.jsb", cli.save("in.npy", noise(6, 7)), "-o", "out.npy", status=None)
    if "sm_12" not in cli("doctor").stdout.split("cuda:0")[1].splitlines()[0]:
        assert done.returncode == 2 and "only for sm_120" in done.stderr
