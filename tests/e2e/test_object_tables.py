"""Tables with a row for each object, several tables, and measures as outputs."""

import csv
import shutil

import numpy as np
import pytest
import tifffile
from counting_plugins import write_counting_plugins
from harness import JITSVC, noise, peak_kib
from numpy.testing import assert_allclose
from workbench import read_table

PIPELINE = """
    [pipeline]
    plugins = p
    [step all]
    service = stats
    [step spot]
    service = bright
    in = @input
    [table spots]
    rows = @spot
    file = spots.csv
    [table mixed]
    rows = @spot
    file = mixed.csv
    columns = @spot.value, path, @all.max, @spot.place, page
    [table planes]
    file = planes.csv
    columns = path, z, @spot.area
"""
TABLES = ["spots", "mixed", "planes"]


def write_plate(cli):
    write_counting_plugins(cli)
    cli.write("p.ini", PIPELINE)
    rng = np.random.default_rng(1)
    images = {f"in/{i}.tif": rng.normal(size=(1, 7, 9)).astype("f4") for i in range(6)}
    images["in/a,big.tif"] = rng.normal(size=(1, 200, 150)).astype("f4")
    images["in/none.tif"] = np.zeros((1, 3, 3), "f4")
    images["in/stack.tif"] = rng.normal(size=(2, 5, 8)).astype("f4")
    (cli.dir / "in").mkdir()
    for name, image in images.items():
        tifffile.imwrite(cli.dir / name, image, metadata=None, photometric="minisblack")
    return images


def texts(cli):
    return [(cli.dir / f"{name}.csv").read_text() for name in TABLES]


def test_each_table_has_its_own_rows(each):
    images = write_plate(each)
    each.run("p.ini", "in")
    spots = [
        (name, z, y, x, plane)
        for name, stack in images.items()
        for z, plane in enumerate(stack)
        for y, x in np.argwhere(plane > 0)
    ]
    titles, rows = read_table(each.dir / "spots.csv")
    assert titles == ["path", "z", "spot.index", "spot.value", "spot.place[0]", "spot.place[1]"]
    assert [(r[0], int(r[1]), int(r[2]), np.float32(r[3]), int(r[4]), int(r[5])) for r in rows] == [
        (name, z, y * plane.shape[1] + x, plane[y, x], y, x) for name, z, y, x, plane in spots
    ]
    _, rows = read_table(each.dir / "mixed.csv")
    assert [(np.float32(r[0]), r[1], np.float32(r[2]), *map(int, r[3:])) for r in rows] == [
        (plane[y, x], name, plane.max(), y, x, z) for name, z, y, x, plane in spots
    ]
    assert read_table(each.dir / "planes.csv")[1] == [
        [name, str(z), str((plane > 0).sum())]
        for name, stack in images.items()
        for z, plane in enumerate(stack)
    ]


def test_tables_are_complete_after_resume_and_merge(cli):
    write_plate(cli)
    cli.run("p.ini", "in")
    whole = texts(cli)
    lost, changed, *_ = sorted((cli.dir / ".jitsvc/rows").iterdir())
    lost.unlink()
    changed.write_text(changed.read_text().replace("1", "2"))
    assert "2 done, 7 skipped" in cli.run("p.ini", "in", "--resume").stderr
    assert texts(cli) == whole
    shutil.rmtree(cli.dir / ".jitsvc")
    (cli.dir / "tmp").mkdir()
    cli.run("p.ini", "in", "--state", "/dev/null", env={"TMPDIR": cli.dir / "tmp"})
    assert texts(cli) == whole and not list((cli.dir / "tmp").iterdir())
    for shard in range(3):
        cli.run("p.ini", "in", "--shard", f"{shard}/3")
    for name in TABLES:
        cli("merge", f"{name}.shard-*.csv", "-o", f"{name}.csv")
    assert texts(cli) == whole


def test_a_measure_is_printed_or_written_as_a_table(cli):
    write_counting_plugins(cli)
    cli.save("a.npy", np.array([[0, 2.5], [1, 0]], "f4"))
    wanted = "path,bright.index,bright.value,bright.place[0],bright.place[1]\n"
    wanted += "a.npy,1,2.5,0,1\na.npy,2,1,1,0\n"
    assert cli.run("a.npy", "-p", "p", "-s", "bright").stdout == wanted
    cli.run("a.npy", "-p", "p", "-s", "bright", "-o", "a.csv")
    assert (cli.dir / "a.csv").read_text() == wanted
    weighted = cli.run("a.npy", "-p", "p", "-s", "bright:weight=a.npy").stdout
    assert [row["bright.weighted"] for row in csv.DictReader(weighted.split())] == ["6.25", "1"]
    assert "@dim is an image" in cli.run("a.npy", "-s", "dim", "-o", "a.csv", status=2).stderr


def test_stats_and_histogram_report_each_channel(each):
    image = noise(17, 23, 3)
    each.save("a.npy", image)
    rows = list(csv.DictReader(each.run("a.npy", "-s", "stats:channel=each").stdout.split()))
    assert [row["c"] for row in rows] == ["0", "1", "2"]
    assert_allclose([float(r["stats.std"]) for r in rows], (image / 255).std(axis=(0, 1)), 1e-6)
    _, *lines = each.run("a.npy", "-s", "histogram:channel=each").stdout.split()
    for c in range(3):
        counts = np.bincount(image[..., c].ravel(), minlength=256)
        assert lines[c] == ",".join(map(str, ["a.npy", c, *counts]))


@pytest.mark.parametrize(
    "old, new, status, message",
    [
        ("@all.max", "@spot.weighted", 2, "bright has weighted only when given(weight)"),
        ("rows = @spot", "rows = @input", 2, "expected a step that lists objects"),
        ("file = mixed.csv", "file = spots.csv", 2, "spots.csv"),
        ("rows = @spot\n    file = mixed", "rows = @all\nfile = mixed", 1, "each of the 1 rows"),
    ],
)
def test_mistakes_in_tables_are_named(cli, old, new, status, message):
    write_plate(cli)
    cli.write("p.ini", PIPELINE.replace(old, new))
    assert message in cli.run("p.ini", "in", status=status).stderr


@pytest.mark.skipif(b"__asan_init" in JITSVC.read_bytes(), reason="ASan keeps freed memory")
def test_memory_does_not_grow_with_the_rows(cli):
    write_counting_plugins(cli)
    cli.save("one.npy", np.full((200, 250), 0.123, "f4"))
    cli.run("one.npy", "-p", "p", "-s", "bright", "-o", "warm.csv")
    peaks = []
    for count in (3, 12):
        folder = f"a-plate-of-{count}-files-with-a-long-name"
        (cli.dir / folder).mkdir()
        for i in range(count):
            shutil.copy(cli.dir / "one.npy", cli.dir / folder / f"{i}.npy")
        run = f"run {folder} -j 1 -d cpu -p p -s bright -o t.csv"
        peaks.append((peak_kib(cli, *run.split()), peak_kib(cli, "merge", "t.csv", "-o", "m.csv")))
    assert (cli.dir / "m.csv").stat().st_size > 30 << 20
    assert (np.subtract(peaks[1], peaks[0]) < 6 << 10).all(), peaks


def test_text_never_replaces_an_image(cli):
    cli.save("a.npy", noise(3, 4))
    tifffile.imwrite(cli.dir / "v.tif", noise(3, 4))
    image = (cli.dir / "v.tif").read_bytes()
    for _ in range(2):  # an earlier report is replaced, whatever its name
        cli.run("a.npy", "-o", "b.npy", "--report", "r.tif")
    refused = [cli.run("a.npy", "-o", "b.npy", "--report", "v.tif", status=2)]
    refused.append(cli("merge", "r.tif", "-o", "v.tif", status=2))
    for over in ("", "over = files\n"):
        cli.write("p.ini", f"[step s]\nservice = stats\n{over}[table]\nfile=v.tif\ncolumns=@s.max")
        refused.append(cli.run("p.ini", "a.npy", status=2))
    assert all("v.tif: is an image" in done.stderr for done in refused)
    assert (cli.dir / "v.tif").read_bytes() == image
