"""Pipelines that branch, measure and tabulate, as their users write them."""

import json

import numpy as np
import tifffile
from harness import assert_close, from_unit, noise, to_unit
from PIL import Image
from workbench import read_table

CONTRAST = """
    [input]
    files = raw/**/*.tif

    [step corrected]
    service = flatfield
    flat = cal/flat.tif

    [step levels]
    service = percentile
    low = 1
    high = 99.8

    [step view]
    service = stretch
    in = @corrected
    low = @levels.low
    high = @levels.high

    [output master]
    in = @corrected
    file = out/{dir}/{stem}.tif
    type = u16
    compression = deflate

    [output preview]
    in = @view
    file = out/{dir}/{stem}_{page}.png
    type = u8

    [table]
    file = out/levels.csv
    columns = path, page, @levels.low, @levels.high
"""

# Scales each image by its own mean, which dim takes only if it is 0 or more.
FED = """
    [step measured]
    service = stats

    [step scaled]
    service = dim
    in = @input
    factor = @measured.mean

    [output]
    file = out/{stem}.npy

    [table]
    file = means.csv
    columns = path, @measured.mean[0], @measured
"""


def save_tiff(cli, name, pages):
    (cli.dir / name).parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(cli.dir / name, pages, photometric="minisblack")


def test_one_decode_feeds_a_measure_two_outputs_and_a_table(each):
    flat = 30000 + noise(21, 35, 1, np.uint16, seed=9) // 4
    stacks = {
        "day1/a": np.array([noise(21, 35, 1, np.uint16, seed) // (2 + seed) for seed in range(3)]),
        "day2/a": noise(21, 35, 1, np.uint16, seed=5)[None] // 9,
    }
    save_tiff(each, "job/cal/flat.tif", flat)
    for name, pages in stacks.items():
        save_tiff(each, f"job/raw/{name}.tif", pages)
    each.run(each.write("job/contrast.ini", CONTRAST))

    titles, rows = read_table(each.dir / "job/out/levels.csv")
    assert [title.lstrip("@") for title in titles] == ["path", "page", "levels.low", "levels.high"]
    items = [(name, page) for name, pages in stacks.items() for page in range(len(pages))]
    for (name, page), (path, number, *levels) in zip(items, rows, strict=True):
        corrected = to_unit(stacks[name][page]) / flat * flat.mean()
        low, high = np.percentile(corrected, [1, 99.8])
        assert path.endswith(f"{name}.tif") and int(number) == page
        assert_close(np.array(levels, np.float64), np.array([low, high]), tolerance=1e-6)
        master = tifffile.imread(each.dir / f"job/out/{name}.tif", key=page)
        assert_close(master, from_unit(corrected, np.uint16))
        preview = np.array(Image.open(each.dir / f"job/out/{name}_{page}.png"))
        assert_close(preview, from_unit((corrected - low) / (high - low), np.uint8))


def test_a_measure_out_of_range_fails_only_its_item(each):
    images = {f"{i:02}": noise(3, 4, 1, np.float32, seed=i) for i in range(12)}
    images["04"] -= 2
    images["07"][...] = np.nan
    for name, image in images.items():
        each.save(f"in/{name}.npy", image)
    each.run(each.write("fed.ini", FED), "in", "--report", "report.jsonl", status=1)

    report = [json.loads(line) for line in (each.dir / "report.jsonl").read_text().splitlines()]
    errors = {item["input"][-6:-4]: item["error"] for item in report if item["status"] == "failed"}
    assert sorted(errors) == ["04", "07"]
    assert "factor is -1." in errors["04"] and "factor" in errors["07"]
    good = [name for name in images if name not in errors]
    assert sorted(path.stem for path in (each.dir / "out").glob("*.npy")) == good
    for name, (path, mean, count) in zip(good, read_table(each.dir / "means.csv")[1], strict=True):
        assert path.endswith(f"{name}.npy") and count == "12"
        assert abs(float(mean) - images[name].mean()) < 1e-6
        assert_close(each.load(f"out/{name}.npy"), images[name] * images[name].mean())


def test_file_names_stay_text_in_a_table(cli):
    names = ["+1.npy", "=1+1.npy", "@sum.npy", 'a "b", c.npy', "two\nlines.npy"]
    for name in names:
        cli.save(name, noise(3, 4, 1, np.float32))
    cli.run(cli.write("fed.ini", FED), *names)
    paths = [row[0] for row in read_table(cli.dir / "means.csv")[1]]
    for name, path in zip(names, paths, strict=True):
        assert path.endswith(name) and path[0] not in "=+-@"


def test_branches_join_again(each):
    image = noise(5, 9)
    each.write(
        "join.ini",
        """
        [step half]
        service = dim

        [step mirrored]
        service = flip

        [step negative]
        service = invert
        in = @input

        [step difference]
        service = subtract
        in = @negative
        other = @mirrored

        [step sum]
        service = add
        other = @half

        [output joined]
        type = f32
        file = joined.npy

        [output untouched]
        in = @input
        file = untouched.npy
        """,
    )
    each.run("join.ini", each.save("a.npy", image), "--set", "joined.file=other.npy")
    v = to_unit(image)
    assert_close(each.load("other.npy"), (1 - v - v[:, ::-1] / 2 + v / 2).astype(np.float32))
    assert_close(each.load("untouched.npy"), image, tolerance=0)


def test_native_range_keeps_counts_in_references_parameters_and_outputs(each):
    image, offset = noise(6, 7, 1, np.uint16) // 100, noise(6, 7, 1, np.uint8)
    save_tiff(each, "a.tif", image)
    save_tiff(each, "offset.tif", offset)
    each.write(
        "counts.ini",
        """
        [input]
        files = a.tif
        range = native

        [step less]
        service = subtract
        other = offset.tif

        [step limited]
        service = clamp
        low = -20
        high = 400

        [output floats]
        type = f32
        file = floats.npy

        [output bytes]
        type = u8
        file = bytes.npy
        """,
    )
    each.run("counts.ini")
    want = np.clip(image.astype(np.float32) - offset, -20, 400)
    assert_close(each.load("floats.npy"), want, tolerance=0)
    assert_close(each.load("bytes.npy"), want.clip(0, 255).astype(np.uint8), tolerance=0)


def test_the_environment_fills_in_a_pipeline(cli):
    image = noise(3, 4)
    cli.write(
        "env.ini",
        """
        [step darker]
        service = dim
        factor = ${GAIN:-0.25}

        [output]
        file = ${TARGET}.npy
        """,
    )
    cli.save("a.npy", image)
    cli.run("env.ini", "a.npy", env={"TARGET": "default"})
    cli.run("env.ini", "a.npy", env={"TARGET": "set", "GAIN": "0.75"})
    assert_close(cli.load("default.npy"), from_unit(to_unit(image) * 0.25, np.uint8))
    assert_close(cli.load("set.npy"), from_unit(to_unit(image) * 0.75, np.uint8))
    assert "env.ini:6" in cli.run("env.ini", "a.npy", status=2).stderr


def test_a_longer_output_fills_a_column_for_each_element(each):
    each.write(
        "wide.ini",
        """
        [step spread]
        service = histogram
        bins = 4

        [table]
        file = wide.csv
        columns = @spread, @spread.counts[2]
        """,
    )
    each.run("wide.ini", each.save("a.npy", np.array([[0, 70, 70, 130, 130, 130]], np.uint8)))
    titles, rows = read_table(each.dir / "wide.csv")
    assert len(titles) == 5 and rows == [["1", "2", "3", "0", "3"]]
