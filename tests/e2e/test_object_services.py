"""The services for objects, against scikit-image and SciPy."""

import csv
import os
from pathlib import Path

import numpy as np
import object_checks as checks
import object_references as reference
import pytest
import tifffile
from numpy.testing import assert_array_equal
from object_references import hard_planes, hard_volumes, measure
from PIL import Image
from test_tiles import check_same, write_pipeline

feature = pytest.importorskip("skimage.feature")
segmentation = pytest.importorskip("skimage.segmentation")


@pytest.mark.parametrize("masks", [hard_planes, hard_volumes])
def test_masks(each, masks):
    checks.check_masks(each, masks())


@pytest.mark.parametrize("shape", [(61, 83), (12, 17, 35)], ids=["planes", "volumes"])
def test_peaks_and_floods(each, shape):
    images, masks = checks.terrains(shape)
    if len(shape) == 2:
        for name, passages in {"spiral": reference.spiral(81), "maze": reference.maze(30)}.items():
            images[name], masks[name] = np.float32(~passages), passages
    found, markers = checks.check_heights(each, images, masks)
    for name in ("rough", "smooth"):
        image, (_, peaks, _, masked, whole) = images[name], found[name]
        points = feature.peak_local_max(image, min_distance=4)
        assert sorted(points.tolist()) == np.argwhere(peaks).tolist()
        assert_array_equal(masked, segmentation.watershed(image, markers[name], mask=masks[name]))
        assert_array_equal(whole, segmentation.watershed(image, markers[name], image.ndim))


@pytest.mark.parametrize("masks", [hard_planes, hard_volumes])
def test_regions(each, masks):
    labels = {name: measure.label(mask).astype(np.int32) for name, mask in masks().items()}
    scattered = np.random.default_rng(0).choice([-1, 0, 7, 64, 100000], labels["blobs"].shape)
    checks.check_regions(each, labels | {"scattered": scattered.astype(np.int32)})


def test_outlines(each):
    checks.check_outlines(each, ["outer", "inner", "thick"])


def test_regions_skip_gaps_and_take_extreme_values(each):
    labels = np.int32([[1, 1, 1, 2, 2, 3, 3, 4, 4, 4, 2**31 - 1]])
    values = np.float32([[1, np.nan, 3, np.nan, np.nan, 1, np.inf, 3e38, -3e38, 0, 1e-40]])
    rows = checks.measure_regions(each, {"a": labels}, {"a": values}, "spacing_x=2")["a"]
    got = dict(zip(reference.columns(2), rows.T, strict=True))
    assert got["label"].tolist() == [1, 2, 3, 4, 2**31 - 1]
    assert got["area"].tolist() == [6, 4, 4, 6, 2] and np.isnan(got["perimeter"]).all()
    assert_array_equal(got["sum"], [4, 0, np.inf, 0, values[0, -1]])
    assert_array_equal(got["mean"], [2, np.nan, np.inf, 0, values[0, -1]])
    np.testing.assert_allclose(got["std"], [1, np.nan, np.nan, 3e38 * (2 / 3) ** 0.5, 0], 1e-6)


def test_physical_sizes_have_one_unit_and_need_a_spacing_of_planes(cli):
    flat = {"axes": "ZYX", "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
    for name, described in {"deep": flat | {"PhysicalSizeZ": 2}, "flat": flat}.items():
        tifffile.imwrite(cli.dir / f"{name}.ome.tif", np.ones((6, 2, 5), "i4"), metadata=described)
    step = "regions:axes=zyx:units=physical"
    for args in (["deep.ome.tif", "-s", step], ["flat.ome.tif", "-s", f"{step}:spacing_z=2000"]):
        (row,) = csv.DictReader(cli.run(*args).stdout.split())
        assert float(row["regions.area"]) == 60 * 250 * 500 * 2000
    for args in (["flat.ome.tif"], ["deep.ome.tif", "-s", "select:z=0,1,5"]):
        assert "unknown or uneven; give spacing_z" in cli.run(*args, "-s", step, status=1).stderr


def test_the_column_c_measures_objects_in_each_band(each):
    rng = np.random.default_rng(0)
    zones, bands = rng.integers(0, 3, (6, 7), "i4"), rng.random((6, 7, 5), "f4")
    tifffile.imwrite(each.dir / "zones.tif", zones)
    tifffile.imwrite(each.dir / "a.tif", bands, photometric="minisblack", planarconfig="contig")
    text = "[step r]\nservice = regions\nin = zones.tif\nintensity = @input\n"
    each.write("p.ini", text + "[table]\nfile = -\nrows = @r\ncolumns = c, @r.label, @r.mean")
    rows = np.loadtxt(each.run("p.ini", "a.tif").stdout.split()[1:], delimiter=",")
    want = [(c, k, bands[zones == k, c].mean()) for c in range(5) for k in (1, 2)]
    np.testing.assert_allclose(rows, want, 1e-6)


def test_what_is_not_a_mask_or_labels_is_refused(cli):
    cases = {
        "label": (np.ones((4, 5, 4), "u1"), "has 4 channels, expected grey or RGB"),
        "regions": (np.full((4, 5), 2**31, "u4"), "expected labels, which are whole numbers"),
        "regions:units=physical": (np.ones((4, 5), "i4"), "the file has no pixel size"),
    }
    for step, (image, message) in cases.items():
        tifffile.imwrite(cli.dir / "a.tif", image)
        assert message in cli.run("a.tif", "-s", step, "-o", "b.npy", status=1).stderr


def test_labels_may_be_copied_but_not_interpolated(each):
    labels = np.arange(65536, dtype="u2").reshape(256, 256)
    tifffile.imwrite(each.dir / "a.tif", labels)
    _, *rows = each.run("a.tif", "-s", "dim:factor=1", "-s", "regions").stdout.split()
    assert [int(row.split(",")[1]) for row in rows] == list(range(1, 65536))
    done = each.run("a.tif", "-s", "dim:factor=0.5", "-s", "regions", status=1)
    assert "expected labels, which are whole numbers" in done.stderr


def test_each_label_has_a_bright_colour_unlike_the_next(each):
    colours = each.apply(np.arange(300, dtype="f4")[None], "colormap:map=labels")[0]
    assert not colours[0].any() and (colours[1:].max(axis=1) == 1).all()
    assert (np.abs(np.diff(colours, axis=0)).max(axis=1) > 0.5).all()
    assert len(np.unique(colours, axis=0)) > 290


def test_pictures_of_distances_and_labels_are_on_the_native_scale(cli):
    """The distances are also a result that a later one reads, whose memory must stay theirs."""
    mask = np.pad(np.ones((7, 7), "u1"), 1)
    depth = np.minimum.outer(*[4 - abs(np.arange(9) - 4)] * 2)
    text = "[input]\nrange = native\n[step l]\nservice = label\n"
    text += "[step d]\nservice = distance\nin = @input\n[step cut]\nservice = project\naxis = z\n"
    text += "[output cut]\nin = @cut\nfile = {stem}.png\n"
    for of, z in {"d": "-{z}", "l": "-{z}", "cut": "-0"}.items():
        text += f"[step s{of}]\nservice = stretch\nin = @{of}\nhigh = 3\n"
        text += f"[output s{of}]\nin = @s{of}\nfile = {{stem}}-{of}{z}.png\n"
    cli.write("p.ini", text)
    for kind in ("u1", "u2"):
        tifffile.imwrite(cli.dir / f"{kind}.tif", np.stack([mask, mask]).astype(kind))
    cli.run("p.ini", "u1.tif", "u2.tif")
    for kind in ("u1", "u2"):
        assert_array_equal(Image.open(cli.dir / f"{kind}.png"), depth)
        for of, values in {"d": depth, "l": mask, "cut": depth}.items():
            want = values.clip(0, 3).astype(kind) * (np.iinfo(kind).max // 3)
            got = Image.open(cli.dir / f"{kind}-{of}-0.png")
            assert (got.mode == "L") == (kind == "u1")
            assert_array_equal(got, want)


@pytest.mark.parametrize("shape", [(330, 410), (5, 150, 170)], ids=["planes", "volumes"])
def test_objects_cross_the_seams_of_tiles(each, shape):
    rng, axes = np.random.default_rng(0), "zyx"[-len(shape) :]
    masks = {"blobs": reference.smooth_noise(shape, 3) > 0, "none": np.zeros(shape, bool)}
    masks["lines"] = (np.indices(shape).sum(0) % 16 == 0) & (rng.random(shape) < 0.995)
    masks["spiral"] = np.broadcast_to(reference.spiral(max(shape))[: shape[-2]], shape)
    masks["shell"] = np.pad(np.pad(np.zeros(np.subtract(shape, 4), bool), 1, constant_values=1), 1)
    reference.save_tiffs(each, "in", masks)
    reference.save_tiffs(each, ".", {"values": rng.normal(size=shape).astype("f4")})
    text = f"""
        [input]
        range = native
        [step all]
        service = label
        axes = {axes}
        [step cell]
        service = regions
        intensity = values.tif
        axes = {axes}
        [step near]
        service = label
        in = @input
        connectivity = {len(shape) - 1}
        axes = {axes}
        [step large]
        service = filter_objects
        min_area = 5
        axes = {axes}
        [step inner]
        service = filter_objects
        in = @near
        border = drop
        axes = {axes}
        [step filled]
        service = fill_holes
        in = @input
        axes = {axes}
        [output solid]
        in = @filled
        file = out/{{stem}}-filled.tif
        [output labels]
        in = @near
        file = out/{{stem}}.tif
        [output kept]
        in = @large
        file = out/{{stem}}-large.tif
        [table cells]
        rows = @cell
        file = out/cells.csv
        [table counts]
        columns = path, @all.count, @near.count, @large.count, @inner.count
        file = out/counts.csv
        """
    each.write("p.ini", text)
    assert "tiles" in each.run("p.ini", "in", "--memory", "1M", "--dry-run").stderr
    check_same(each, ["1M", "1500K"])


@pytest.mark.parametrize("shape", [(330, 410), (5, 150, 170)], ids=["planes", "volumes"])
def test_peaks_keep_their_distance_across_seams(each, shape):
    """Along a level ridge, each peak decides where the next one is."""
    smooth = reference.smooth_noise(shape, 2)
    ridges = np.zeros(shape, "f4")
    ridges[..., 70, 3:], ridges[..., 5:, 100] = 1, 1
    images = {"ridges": ridges, "terraces": np.rint(4 * smooth / smooth.std()).astype("f4")}
    reference.save_tiffs(each, "in", images | {"blank": np.ones(shape, "f4")})
    axes = "zyx"[-len(shape) :]
    chains = {"a": [f"peaks axes={axes}"], "b": [f"peaks axes={axes} min_distance=7 border=keep"]}
    write_pipeline(each, chains | {"c": [f"peaks axes={axes} level=0.5"]}, ["@c.count"], "tif")
    check_same(each, ["2M"])


def field(name):
    path = Path(os.environ.get("JITSVC_CORPUS", "none")) / "field" / name
    return tifffile.imread(path) if path.exists() else pytest.skip("no corpus")


@pytest.mark.parametrize("rank", [2, 3])
def test_real_nuclei(each, rank):
    image, labels = field(f"stardist-img{rank}d.tif"), field(f"stardist-mask{rank}d.tif")
    masks = {"drawn": labels > 0, "bright": image > image.mean()}
    if rank == 2:
        masks["stained"] = field("bbbc022-A02_s9.tif")[0] > 500
    checks.check_masks(each, masks)
    values = {"a": np.float32(image)}
    rows = checks.measure_regions(each, {"a": labels}, values)["a"]
    np.testing.assert_allclose(rows, reference.region_rows(labels, image), 1e-7, 1e-5)
