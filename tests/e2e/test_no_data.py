"""No-data through steps and conversions."""

import csv

import numpy as np
import pytest
import tifffile
from harness import assert_close, noise
from scipy import ndimage

GDAL_NODATA = 42113
HOLE = np.zeros((12, 15), bool)
HOLE[3:7, 4:9] = HOLE[0, 0] = True


def heights(dtype, no_data):
    return np.where(HOLE, no_data, noise(12, 15, 1).astype(int) // 2 + 1).astype(dtype)


def save(cli, image, no_data, name="in.tif"):
    tags = {"planarconfig": "contig", "extrasamples": [0] * 4} if image.ndim == 3 else {}
    tag = (GDAL_NODATA, "s", 0, str(no_data), True)
    tifffile.imwrite(cli.dir / name, image, photometric="minisblack", extratags=[tag], **tags)


def save_masked(cli, image):
    with tifffile.TiffWriter(cli.dir / "in.tif") as file:
        file.write(image, metadata=None)
        file.write(~HOLE, photometric="mask", subfiletype=4, metadata=None)


def run(cli, *steps, options=()):
    """The samples, and the no-data value or the mask."""
    flags = [word for step in steps for word in ("-s", step)]
    cli.run("in.tif", *flags, *options, "-o", "out.tif")
    with tifffile.TiffFile(cli.dir / "out.tif") as file:
        tag = file.pages[0].tags.get(GDAL_NODATA)
        mask = file.pages[1].asarray() > 0 if len(file.pages) > 1 else None
        return file.pages[0].asarray(), float(tag.value) if tag else mask


KINDS = [("uint8", 255), ("uint16", 0), ("int16", -32768), ("int32", -9999), ("float32", -9999)]


@pytest.mark.parametrize(("dtype", "no_data"), KINDS)
def test_moving_pixels_keeps_the_value_and_its_tag(each, dtype, no_data):
    image = heights(dtype, no_data)
    save(each, image, no_data)
    got, tag = run(each, "flip", options=("--type", "same"))
    assert_close(got, image[:, ::-1], 0)
    assert tag == no_data


def test_a_border_around_wide_samples_has_no_data(each):
    image = heights("int32", -9999)
    save(each, image, -9999)
    assert_close(run(each, "pad:all=2")[0], np.pad(image, 2, constant_values=-9999), 0)


@pytest.mark.parametrize(("dtype", "no_data"), KINDS)
def test_a_measure_skips_it(each, dtype, no_data):
    image = heights(dtype, no_data)
    save(each, image, no_data)
    each.write("p.ini", "[step s]\nservice = stats\n[table]\nfile = t.csv\ncolumns = @s.mean")
    each.run("p.ini", "in.tif", "--set", "input.range=native")
    (row,) = csv.DictReader((each.dir / "t.csv").open())
    assert float(row["s.mean"]) == pytest.approx(image[~HOLE].mean())


@pytest.mark.parametrize("step", ["threshold:level=50", "dilate", "fill"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_it_stays_through_a_service_that_keeps_geometry(each, dtype, step):
    source = "__device__ float4 fill(float4 p) { return make_float4(7, 7, 7, 1); }"
    each.plugin("fill", "[plugin]\nkind = pixel", source)
    image = heights(dtype, -9999)
    save(each, image, -9999)
    got, tag = run(each, step, options=("-p", "p"))
    assert tag == -9999 and ((got == -9999) == HOLE).all() and np.isfinite(got).all()
    if step.startswith("dilate"):
        assert (got == ndimage.maximum_filter(image, 3, mode="nearest"))[~HOLE].all()


def test_it_stays_through_a_kernel_with_typed_buffers(each):
    each.plugin(
        "above",
        """
        [plugin]
        kind = kernel
        keeps_geometry = true
        [input src]
        type = f32
        shape = h, w
        [output dst]
        type = f32
        shape = h, w
        [pass above]
        block = 1
        grid = h * w
        args = src, dst
        """,
        "__global__ void above(const float *a, float *b) { b[blockIdx.x] = a[blockIdx.x] > 50; }",
    )
    image = heights("float32", -9999)
    save(each, image, -9999)
    got, _ = run(each, "above", options=("-p", "p"))
    assert_close(got, np.where(HOLE, -9999, image > 50).astype(np.float32), 0)


def test_each_band_has_its_own_gaps(each):
    image = np.stack([np.roll(heights("uint16", 65535), band, 1) for band in range(5)], axis=2)
    save(each, image, 65535)
    got, _ = run(each, "threshold:level=50:out_high=9", options=("--set", "input.range=native"))
    assert_close(got, np.where(image == 65535, image, 9 * (image > 50)).astype(np.uint16), 0)


def test_gaps_in_a_further_input_reach_the_output(each):
    tifffile.imwrite(each.dir / "in.tif", np.ones(HOLE.shape, np.float32))
    other = heights("float32", -9999)
    save(each, other, -9999, "other.tif")
    got, tag = run(each, "add:other=other.tif")
    assert_close(got, np.where(HOLE, other, other + 1), 0)
    assert tag == -9999


@pytest.mark.parametrize(
    ("dtype", "no_data", "code", "want"),
    [("uint8", 0, "0.f", 1), ("uint8", 255, "2.f", 254), ("int16", -5, "-5.2f", -6)],
)
def test_a_valid_integer_never_lands_on_the_value(each, dtype, no_data, code, want):
    save(each, heights(dtype, no_data), no_data)
    got, _ = run(each, f"expr:code={code}", options=("--type", "same"))
    assert_close(got, np.where(HOLE, no_data, want).astype(dtype), 0)


@pytest.mark.parametrize("no_data", [0, -9999])
def test_a_valid_float_never_lands_on_the_value(each, no_data):
    save(each, heights("float32", no_data), no_data)
    got, _ = run(each, f"expr:code={no_data}.f")
    assert ((got == no_data) == HOLE).all()
    assert_close(got, np.full_like(got, no_data), 0.01)


@pytest.mark.parametrize("steps", [(), ("flip", "flip")])
def test_the_output_may_pick_another_value(each, steps):
    image = heights("float32", -9999)
    save(each, image, -9999)
    got, tag = run(each, *steps, options=("--type", "u8", "--set", "output.nodata=255"))
    assert_close(got, np.where(HOLE, 255, 254).astype(np.uint8), 0)
    got, tag = run(each, *steps, options=("--type", "i16", "--set", "output.nodata=-1"))
    assert_close(got, np.where(HOLE, -1, image).astype(np.int16), 0)
    assert tag == -1
    got, tag = run(each, *steps, options=("--set", "output.nodata=nan"))
    assert np.isnan(tag) and (np.isnan(got) == HOLE).all() and (got == image)[~HOLE].all()


def test_a_value_that_the_type_cannot_hold_is_refused(cli):
    save(cli, heights("uint8", 0), 0)
    done = cli.run("in.tif", "--set", "output.nodata=-1", "-o", "out.tif", status=None)
    assert done.returncode != 0 and "nodata is -1, expected a value that u8" in done.stderr


def test_a_conversion_keeps_every_sample(each):
    image = heights("float32", -9999)
    image[0, 1] = np.nan
    save(each, image, -9999)
    for options, dtype in (((), np.float32), (("--type", "f64"), np.float64)):
        got, tag = run(each, options=options)
        assert got.tobytes() == image.astype(dtype).tobytes() and tag == -9999


def test_none_takes_the_value_for_data(each):
    image = heights("float32", -9999)
    save(each, image, -9999)
    got, _ = run(each, "dim:factor=2", options=("--set", "input.nodata=none"))
    assert_close(got, 2 * image, 0)


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_a_mask_follows_its_pixels(each, dtype):
    image = noise(12, 15, 1).astype(dtype)
    save_masked(each, image)
    got, valid = run(each, "dilate", "flip")
    assert (valid == ~HOLE[:, ::-1]).all() and got.dtype == dtype
    want = ndimage.maximum_filter(np.where(HOLE, 0, image), 3, mode="nearest")
    assert (got[:, ::-1] == want)[~HOLE].all()


def test_a_conversion_keeps_the_samples_under_a_mask(each):
    image = noise(12, 15, 3)
    save_masked(each, image)
    got, valid = run(each, options=("--type", "u16"))
    assert_close(got, image.astype(np.uint16) * 257, 0)
    assert (valid == ~HOLE).all()


def test_a_value_that_a_stack_gives_once_holds_for_every_plane(each):
    stack = np.stack([np.roll(heights("int16", -9999), 5 * z, 1) for z in range(2)])
    tag = (GDAL_NODATA, "s", 0, "-9999", True)
    tifffile.imwrite(each.dir / "in.tif", stack, extratags=[tag])
    got, tag = run(each, "project:op=mean")
    assert_close(got, np.ma.masked_equal(stack, -9999).mean(axis=0).filled(-9999).astype("f4"))
    assert tag == -9999


def test_moving_much_of_a_mask_off_the_value_is_told(each):
    save(each, heights("uint8", 0), 0)
    command = ("in.tif", "-s", "expr:code=0.f", "--type", "same", "-o", "out.tif")
    assert "many valid pixels equal the no-data value" in each.run(*command).stderr
    assert "warning" not in each.run(*command, "--set", "output.nodata=9").stderr


def test_labels_are_never_moved_off_the_value(each):
    tifffile.imwrite(each.dir / "in.tif", np.uint8(HOLE))
    for kind in ("i32", "u16"):
        got, tag = run(each, "label", options=("--type", kind, "--set", "output.nodata=0"))
        assert np.array_equal(got, ndimage.label(HOLE)[0]) and tag == 0
    done = each.run("in.tif", "-s", "label", "--set", "output.nodata=2", "-o", "a.tif", status=1)
    assert "some labels equal the output's no-data value" in done.stderr


def test_planes_with_different_values_are_not_taken_together(cli):
    for band, no_data in enumerate((0, 255, 255)):
        save(cli, np.roll(heights("uint8", no_data), 5 * band, 1), no_data, f"b{band}.tif")
    group = ("b0.tif", "b1.tif", "b2.tif", "--set", "input.match=b{c}.tif", "-o", "out.tif")
    for step in ("project:axis=c", "project:axis=files", "bands:code=c[0]+c[1]"):
        assert "one has 0, and another 255" in cli.run(*group, "-s", step, status=1).stderr
    cli.run(*group, "-s", "join:axis=c:in=@input[c=1]:other=@input[c=2]", "-s", "project:axis=c")
    bands = np.ma.masked_equal([tifffile.imread(cli.dir / f"b{b}.tif") for b in (1, 2)], 255)
    assert_close(tifffile.imread(cli.dir / "out.tif"), bands.max(axis=0).filled(255), 0)
