"""Reductions across files: one result for a whole run."""

import csv
import json
import os
import shutil
import signal
import subprocess
import time
import warnings

import numpy as np
import pytest
import tifffile
from batches import CRASH, UNGUARDED, add_moody, moody_of, pictures, statuses
from counting_plugins import write_counting_plugins
from harness import JITSVC, assert_close, noise
from numpy.testing import assert_allclose, assert_array_equal
from workbench import GDAL_NODATA, read_table

OPS = ["max", "min", "mean", "median", "sum", "std"]
MEAN = ("-s", "project:axis=files:op=mean")


def projections(ops, extension="npy"):
    return "".join(
        f"[step {op}]\nservice = project\nin = @input\naxis = files\nop = {op}\n"
        f"[output {op}]\nin = @{op}\nfile = {op}.{extension}\n"
        + ("" if op in ("max", "min") else "type = f32\n")
        for op in ops
    )


def reference(op, stack):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = getattr(np, "nan" + op)(stack.astype(np.longdouble), axis=0)
    return np.where(np.isnan(stack.astype(float)).all(axis=0), np.nan, result).astype(float)


def write_plate(cli, count=7, folder="in"):
    stack = np.stack([noise(21, 17, 1, np.uint16, seed) for seed in range(count)])
    (cli.dir / folder).mkdir()
    for i, image in enumerate(stack):
        tifffile.imwrite(cli.dir / f"{folder}/{i}.tif", image)
    return stack


def wild_floats(count):
    rng = np.random.default_rng(2)
    stack = rng.normal(size=(count, 9, 31)) * 10.0 ** rng.integers(-6, 6, (count, 9, 31))
    stack[rng.random(stack.shape) < 0.2] = stack[:, 0, 0] = np.nan
    stack[:, 1] = 1e6 + rng.integers(0, 3, (count, 31))
    stack[:, 2] = 0.1
    return stack.astype("f4")


def test_projections_equal_numpy(each):
    rng = np.random.default_rng(0)
    stacks = {
        "floats": wild_floats(8),
        "bytes": np.stack([noise(5, 6, 3, seed=seed) for seed in range(5)]),
        "wide": rng.integers(-(2**31), 2**31, (6, 4, 70)).astype("i4"),
        "doubles": 6378137 + rng.normal(size=(5, 3, 8)) * 10.0 ** np.arange(-5, 3),
    }
    stacks["doubles"][:, 0] = 0.1
    each.write("p.ini", projections(OPS))
    for name, stack in stacks.items():
        for i, image in enumerate(stack):
            each.save(f"{name}/{i}.npy", image)
        each.run("p.ini", name, "--set", "input.range=native")
        for op in OPS:
            got, want = each.load(f"{op}.npy"), reference(op, stack)
            picks = op in ("max", "min")
            assert got.dtype == (stack.dtype if picks else np.float32)
            slack = 2e-7 * np.nanmax(np.abs(stack.astype(float))) * (op == "median")
            assert_allclose(got, want, 0 if picks else 2e-7, slack, err_msg=f"{name} {op}")


def test_stacks_keep_their_axes_and_no_data_is_left_out(cli):
    stack = np.random.default_rng(3).integers(0, 4, (5, 2, 6, 7)).astype("u2")
    stack[:, 0, 0, 0] = 0
    (cli.dir / "in").mkdir()
    for i, image in enumerate(stack):
        options = {"metadata": {"axes": "CYX"}, "extratags": [(GDAL_NODATA, "s", 0, "0", True)]}
        tifffile.imwrite(cli.dir / f"in/{i}.tif", image, imagej=True, **options)
    cli.write("p.ini", "[input]\nrange = native\n" + projections(["min", "mean", "median"], "tif"))
    cli.run("p.ini", "in")
    for op in ("min", "mean", "median"):
        with tifffile.TiffFile(cli.dir / f"{op}.tif") as file:
            assert file.series[0].axes == "CYX"
            want = np.nan_to_num(reference(op, np.where(stack > 0, stack, np.nan)))
            assert_allclose(file.asarray(), want, 1e-6)


def test_the_result_is_the_same_for_any_threads_order_and_shards(cli):
    ops = ["max", "sum", "std"]
    for i, image in enumerate(wild_floats(9)):
        cli.save(f"in/{i}.npy", image)
    table = "[step all]\nservice = stats\nin = @input\nover = files\n[output t]\nfile = t.csv\n"
    cli.write("p.ini", projections(ops) + table)
    names = [f"{op}.npy" for op in ops] + ["t.csv"]

    def results():
        found = [(cli.dir / name).read_bytes() for name in names]
        for name in names:
            (cli.dir / name).unlink()
        return found

    cli.run("p.ini", "in", "-j", 1)
    first = results()
    cli.run("p.ini", *sorted(cli.dir.glob("in/*"), reverse=True), "-j", 4)
    assert results() == first
    for shard in range(6):
        cli.run("p.ini", "in", "--shard", f"{shard}/6")
    for name in names:
        cli("merge", name.replace(".", ".shard-*."), "-o", name)
    assert results() == first
    done = cli("merge", *sorted(cli.dir.glob("t.shard-*"))[1:], "-o", "t.csv", status=1)
    assert "these are missing: 0" in done.stderr
    shutil.rmtree(cli.dir / ".jitsvc")
    tables = [path for path in cli.dir.glob("t.shard-*") if path.stat().st_size]
    assert "copy that folder too" in cli("merge", *tables, "-o", "t.csv", status=2).stderr


def test_measures_pool_all_planes_or_keep_channels_apart(each):
    images = [noise(5 + i, 9, 3, seed=i) for i in range(4)]
    for i, image in enumerate(images):
        each.save(f"in/{i}.npy", image)
    pixels = np.concatenate([image.reshape(-1, 3) for image in images]) / 255
    for channel, samples in {"all": [pixels], "each": pixels.T}.items():
        text = each.run("in", "-s", f"stats:over=files:channel={channel}").stdout
        for row, v in zip(csv.DictReader(text.split()), samples, strict=True):
            got = [float(row[f"stats.{name}"]) for name in ("count", "min", "max", "mean", "std")]
            assert_allclose(got, [v.size, v.min(), v.max(), v.mean(), v.std()], 1e-6)
    each.run("in", "-s", "histogram:over=files", "-o", "counts.npy")
    assert_array_equal(each.load("counts.npy"), np.histogram(pixels, 256, (0, 1))[0])


FLAT = """
    [step plate]
    service = project
    axis = files
    op = median
    [step even]
    service = divide
    in = @input
    other = @plate
    [step all]
    service = stats
    over = files
    [step scaled]
    service = levels
    in = @even
    high = @all.max
    [output flat]
    in = @plate
    file = in/flat.tif
    [output each]
    file = out/{stem}.npy
    type = f32
    [table all]
    file = all.csv
    columns = @all.max
"""


def test_later_steps_use_the_result_and_a_resume_follows_the_inputs(each):
    stack = write_plate(each)
    each.write("p.ini", FLAT)

    def check(stack):
        flat = np.median(stack, axis=0)
        assert_close(tifffile.imread(each.dir / "in/flat.tif"), np.rint(flat).astype("u2"))
        top = (stack / flat).max()
        assert_allclose(float(read_table(each.dir / "all.csv")[1][0][0]), top, 1e-6)
        for i, image in enumerate(stack):
            assert_close(each.load(f"out/{i}.npy"), (image / flat / top).astype("f4"))

    assert "7 done" in each.run("p.ini", "in").stderr
    check(stack)
    assert not list(each.dir.rglob("*.planes"))
    written = (each.dir / "in/flat.tif").stat().st_mtime_ns
    assert "0 done, 7 skipped" in each.run("p.ini", "in", "--resume").stderr
    assert (each.dir / "in/flat.tif").stat().st_mtime_ns == written
    stack = np.concatenate([stack, stack[:1] // 2])
    tifffile.imwrite(each.dir / "in/7.tif", stack[7])
    assert "8 done" in each.run("p.ini", "in", "--resume").stderr
    check(stack)


def test_a_failed_input_is_left_out_and_named(cli):
    stack = write_plate(cli)
    tifffile.imwrite(cli.dir / "in/3-small.tif", stack[0, :5])
    (cli.dir / "in/0-cut.tif").write_bytes((cli.dir / "in/1.tif").read_bytes()[:400])
    want = np.rint(stack.mean(axis=0)).astype("u2")
    done = cli.run("in", *MEAN, "-o", "mean.tif", "--report", "r.jsonl", status=1)
    assert (
        "3-small.tif: project: this input gives the 17x5" in done.stderr
        and "7 done, 2 failed" in done.stderr
    )
    assert statuses(cli.dir / "r.jsonl")["failed"] == ["0-cut", "3-small"]
    assert_close(tifffile.imread(cli.dir / "mean.tif"), want)
    (cli.dir / "in/3-small.tif").unlink()
    for shard in range(2):
        cli.run("in", *MEAN, "-o", "m.tif", "--shard", f"{shard}/2", status=None)
    assert "leaves out in/0-cut.tif" in cli("merge", "m.shard-*", "-o", "m.tif", status=1).stderr
    assert_array_equal(tifffile.imread(cli.dir / "m.tif"), tifffile.imread(cli.dir / "mean.tif"))
    (cli.dir / "in/6.tif").unlink()
    cli.run("in", *MEAN, "-o", "mean.tif", "--resume", status=1)
    assert_close(tifffile.imread(cli.dir / "mean.tif"), np.rint(stack[:6].mean(0)).astype("u2"))


def test_odd_inputs_fail_wherever_they_come(cli):
    stack = write_plate(cli, 4)
    good = sorted(cli.dir.glob("in/*"))
    odd = {"00": stack[0, :5], "01": stack[1, :5], "9": stack[0, :, :5]}
    for name, image in odd.items():
        tifffile.imwrite(cli.dir / f"in/-{name}.tif", image)
    paths = sorted(cli.dir.glob("in/*"))
    cli.run(paths[0], *MEAN, "-o", "m.tif")
    for inputs, *options in [(paths, "--resume"), (paths, "-j", 4), (paths[::-1], "-j", 1)]:
        done = cli.run(*inputs, *MEAN, "-o", "m.tif", *options, status=1)
        assert "4 done, 3 failed" in done.stderr
        assert (
            done.stderr.count(f"17x21 grey u16 image (inputs that match: 4, such as {good[0]})")
            == 3
        )
        assert done.stderr.count("this input gives the") == 3
        assert_close(tifffile.imread(cli.dir / "m.tif"), np.rint(stack.mean(0)).astype("u2"))
    for tied in ([paths[0], good[0]], [good[0], paths[0]]):
        cli.run(*tied, *MEAN, "-o", "m.tif", status=1)
        assert_array_equal(tifffile.imread(cli.dir / "m.tif"), odd["00"])
    for shard, inputs in enumerate([paths[:2], good]):
        for own in range(2):
            cli.run(*inputs, *MEAN, "-o", f"s{shard}.tif", "--shard", f"{own}/2")
    done = cli("merge", "s0.shard-*", "s1.shard-*", "-o", "s.tif", status=2)
    assert "17x5" in done.stderr and "17x21" in done.stderr
    for own in range(2):
        cli.run(*good, *MEAN, "-o", "s0.tif", "--shard", f"{own}/2")
    done = cli("merge", "s0.shard-*", "s1.shard-*", "-o", "s.tif", status=2)
    assert "both include an input of the same name" in done.stderr


def test_files_of_two_depths_give_the_greater(cli):
    shallow, deep = noise(4, 5, 1, np.uint8), noise(4, 5, 1, np.uint16)
    tifffile.imwrite(cli.dir / "a.tif", shallow)
    tifffile.imwrite(cli.dir / "b.tif", deep)
    want = np.rint(65535 - (shallow * 257.0 + deep) / 2).astype("u2")
    for inputs in (["a.tif", "b.tif"], ["b.tif", "a.tif"]):
        cli.run(*inputs, "-s", "invert", *MEAN, "-o", "m.tif")
        assert_close(tifffile.imread(cli.dir / "m.tif"), want)


def test_the_result_claims_only_what_all_files_share(cli):
    for name, stain, side, no_data in [
        ("a", "GFP", 5, -1),
        ("b", "RFP", 6, -9),
        ("c", "GFP", 5, 7),
    ]:
        described = {"axes": "CYX", "Channel": {"Name": ["DAPI", stain]}}
        described |= {"PhysicalSizeX": 2, "PhysicalSizeY": 2}
        tags = [(GDAL_NODATA, "s", 0, str(no_data), True)]
        image = np.ones((2, side, side), "f4")
        tifffile.imwrite(cli.dir / f"{name}.ome.tif", image, metadata=described, extratags=tags)
    paths = sorted(cli.dir.glob("*.ome.tif"))
    steps = ("-s", "resize:width=2:height=2", *MEAN, "-j", 1)
    cli.run(*paths, *steps, "-o", "forward.tif")
    cli.run(*paths[::-1], *steps, "-o", "backward.tif")
    for shard in range(3):
        cli.run(*paths, *steps, "-o", "m.tif", "--shard", f"{shard}/3")
    cli("merge", "m.shard-*", "-o", "merged.tif")
    for name in ("forward", "backward", "merged"):
        facts = json.loads(cli("info", f"{name}.tif", "--json").stdout)
        assert facts["channel_names"] == ["DAPI", None]
        assert facts["nodata"] == -9 and not facts["scale"]


def test_a_crash_loses_no_other_input(cli):
    add_moody(cli)
    images = pictures(cli, 12, {8: CRASH})
    steps = ("-p", "p", "-s", "moody", "-s", "project:axis=files:op=sum")
    done = cli.run("in", *steps, "-o", "sum.npy", env=UNGUARDED, status=1)
    assert "008.tif: service 'moody' crashed" in done.stderr
    want = sum(moody_of(image) / 255 for name, image in images.items() if name != "008")
    assert_close(cli.load("sum.npy"), want.astype("f4"))


def test_a_killed_run_resumes_from_its_saved_sums(cli):
    slow = "__device__ float4 slow(float4 p) { __nanosleep(1000000); return p; }"
    cli.plugin("slow", "[plugin]\nkind = pixel\n", slow)
    stack = np.stack([noise(10, 10, 1, "f4", seed) for seed in range(20)])
    for i, image in enumerate(stack):
        cli.save(f"in/{i}.npy", image)
    command = ("in", "-j", "1", "-p", "p", "-s", "slow", *MEAN, "-o", "mean.npy")
    with subprocess.Popen(
        [JITSVC, "run", "-d", "cpu", *command], cwd=cli.dir, start_new_session=True
    ) as child:
        while child.poll() is None and not list(cli.dir.glob(".jitsvc/*/1.tally")):
            time.sleep(0.01)
        os.killpg(child.pid, signal.SIGKILL)
    assert not (cli.dir / "mean.npy").exists()
    assert "skipped (up to date)" in cli.run(*command, "--resume").stderr
    assert_array_equal(cli.load("mean.npy"), stack.mean(axis=0, dtype="f8").astype("f4"))


@pytest.mark.gpu
def test_a_bundle_reduces_across_files_and_lists_objects(cli):
    write_counting_plugins(cli)
    steps = (*MEAN, "-s", "subtract:in=@input:other=@project", "-s", "bright")
    cli("bundle", "-p", "p", *steps, "--arch", "sm_80,sm_90", "--formats", "grey8", "-o", "b.jsb")
    stack = np.array([[[0, 9], [4, 1]], [[8, 3], [2, 7]]], np.uint8)
    for i, image in enumerate(stack):
        tifffile.imwrite(cli.dir / f"{i}.tif", image)
    _, *rows = cli("run", "b.jsb", "0.tif", "1.tif").stdout.split()
    brighter = np.argwhere((stack > stack.mean(axis=0)).reshape(2, 4))
    assert [row.split(",")[:2] for row in rows] == [[f"{i}.tif", str(k)] for i, k in brighter]


@pytest.mark.parametrize(
    "options, message",
    [
        ("p.ini in --shard 0/2", "Split the pipeline in two"),
        ("in -s project:axis=files -s blur -o a.tif --shard 0/2", "blur needs the result of"),
        ("in -s project:axis=files:op=median -o a.tif --shard 0/2", "cannot be joined from parts"),
        ("in -s project:axis=files -o out/", "one result for them all"),
        ("in -s project:axis=files -o in/1.tif", "and also an input"),
        ("in -s otsu:over=files", "otsu cannot run over files"),
        ("in -s stats:over=files --shard 0/2", "cannot go to a stream"),
        ("p.ini in --in-place", "could not be resumed"),
    ],
)
def test_what_cannot_be_done_is_refused(cli, options, message):
    write_plate(cli, 2)
    cli.write("p.ini", FLAT)
    assert message in cli.run(*options.split(), status=2).stderr


def test_a_measure_of_ones_own_merges_wide_integers_exactly(cli):
    rules = {"sum": np.add, "min": np.minimum, "max": np.maximum, "or": np.bitwise_or}
    manifest = "[plugin]\nkind = kernel\n[input src]\ntype = i64\n"
    for rule in rules:
        manifest += f"[output by_{rule}]\ntype = i64\nshape = 1\nmerge = {rule}\n"
    manifest += "[pass first]\nblock = 1\ngrid = 1\nargs = src, by_sum, by_min, by_max, by_or\n"
    source = """
        typedef long long wide;
        __global__ void first(const wide *src, wide *a, wide *b, wide *c, wide *d)
        {
            *a = *b = *c = *d = *src;
        }
    """
    cli.plugin("first", manifest, source)
    values = np.int64([2**60 + 5, 2**60 + 3, 2**59 + 9])  # a double would round each
    for number, value in enumerate(values):
        cli.save(f"in/{number}.npy", value[None])
    outputs = "".join(f"[output {r}]\nin = @all.by_{r}\nfile = {r}.npy\n" for r in rules)
    cli.write("job.ini", f"[step all]\nservice = first\nover = files\n{outputs}")
    cli.run("job.ini", "in", "-p", "p")
    for rule, function in rules.items():
        assert cli.load(f"{rule}.npy").tolist() == [function.reduce(values)]
