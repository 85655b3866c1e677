"""Zarr and OME-Zarr, both ways against zarr-python, and stores in a batch."""

import base64
import gzip
import json
import os
import pickle
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from harness import ROOT, noise
from test_device_codecs import DEVICE, HOST, codec_use

# zarr-python needs a newer NumPy than the system's, so it runs in a process of its own.
ZARR = ROOT / "build/zarr-python"
PYTHON = ROOT / "build/lint-tools/bin/python"
PRELUDE = "import json, sys, numcodecs, numpy as np, zarr\nfrom zarr.codecs import *\n"


def zarr_python(folder, script):
    if not (ZARR / "zarr").is_dir():
        pytest.skip("needs zarr-python in build/zarr-python")
    done = subprocess.run(
        [PYTHON if PYTHON.exists() else sys.executable, "-c", PRELUDE + script],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ZARR), "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def same(got, want):
    assert got.dtype == want.dtype.newbyteorder("=") and got.shape == want.shape
    assert got.tobytes() == want.astype(got.dtype).tobytes()


def store(path, pixels, chunk=4, **changes):
    """An uncompressed array of version 2, in chunks of whole rows."""
    path.mkdir(parents=True, exist_ok=True)
    meta = {"zarr_format": 2, "shape": pixels.shape, "chunks": (chunk, pixels.shape[1])}
    meta |= {"dtype": pixels.dtype.str, "order": "C", "compressor": None, "fill_value": 0}
    (path / ".zarray").write_text(json.dumps(meta | changes))
    (path / ".zattrs").write_text('{"_ARRAY_DIMENSIONS": ["y", "x"], "odd": NaN}')
    for row in range(0, len(pixels), chunk):
        (path / f"{row // chunk}.0").write_bytes(pixels[row : row + chunk].tobytes())


def grey(seed=0):
    return noise(8, 6, seed=seed)[..., 0].copy()


MAKE = """
rng = np.random.default_rng(0)
def make(path, dtype="u2", shape=(21, 34), chunks=(8, 16), part=(), want=None, **options):
    a = zarr.create_array(path, shape=shape, dtype=dtype, chunks=chunks, **options)
    a[part] = (rng.random(shape) * 120).astype(dtype)[part]
    np.save("want/" + (want or path[3:-5]), a[...])
corner = np.s_[:8, :16]
for v in 2, 3:
    for t, fill in [("?", True), ("i1", -3), ("u8", 2**64 - 2), ("i8", -2**63), ("f2", 0.1),
                    ("f4", np.nan), ("f8", -np.inf), ("c8", 1 - 2j)]:
        make(f"in/fill{v}{np.dtype(t).name}.zarr", t, part=corner, fill_value=fill, zarr_format=v)
    make(f"in/line{v}.zarr", shape=(50,), chunks=(7,), zarr_format=v)
    make(f"in/scalar{v}.zarr", shape=(), chunks=(), zarr_format=v)
for c in numcodecs.Blosc("lz4"), numcodecs.Zlib(), numcodecs.GZip(), numcodecs.Zstd():
    make(f"in/{c.codec_id}2.zarr", zarr_format=2, compressors=c)
cube = {"shape": (5, 9, 11), "chunks": (2, 4, 3)}
make("in/fortran.zarr", ">u2", zarr_format=2, order="F", **cube,
     chunk_key_encoding={"name": "v2", "separator": "/"})
make("in/blosc3.zarr", compressors=BloscCodec(cname="zstd", shuffle="bitshuffle"))
make("in/gzip3.zarr", compressors=[GzipCodec(), Crc32cCodec()],
     chunk_key_encoding={"name": "default", "separator": "."})
make("in/turned.zarr", filters=TransposeCodec(order=(1, 2, 0)), compressors=None,
     serializer=BytesCodec(endian="big"), **cube)
for at in "start", "end":
    make(f"in/shard{at}.zarr", chunks=(4, 8), part=np.s_[:11, 9:], fill_value=7,
         shards={"shape": (8, 16), "index_location": at})
make("in/named.zarr", dimension_names=["z", "y", "x"], shards=(4, 8, 6), **cube)

def image(path, v, want):
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": n, "type": "space", "unit": "micrometer"} for n in "zyx"]
    sets = [{"path": f"s{i}", "coordinateTransformations":
             [{"type": "scale", "scale": [1, 3, 0.5 * 2**i, 0.25 * 2**i]}]} for i in (0, 1)]
    ome = {"multiscales": [{"axes": axes, "datasets": sets}],
           "omero": {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}}
    zarr.create_group(path, zarr_format=v, attributes=ome if v == 2 else {"ome": ome})
    for i, name in enumerate([want, "levels/" + want]):
        make(f"{path}/s{i}", shape=(2, 3, 20 >> i, 30 >> i), chunks=(1, 2, 16, 16), want=name,
             zarr_format=v)
image("in/four.zarr", 2, "four")
image("in/five.zarr", 3, "five")
plate = {"name": "µ", "wells": [{"path": "A/1"}, {"path": "B/2"}]}
zarr.create_group("in/plate.zarr", attributes={"ome": {"plate": plate}})
well = {"images": [{"path": "0", "acquisition": 7}, {"path": "1"}]}
zarr.create_group("in/plate.zarr/A/1", attributes={"ome": {"well": well}})
for field in "01":
    image("in/plate.zarr/A/1/" + field, 3, field)
"""


CHECK_PLATES = """
new, old = zarr.open("copy", mode="r"), zarr.open("old", mode="r")
plate = {"name": "µ", "wells": [{"path": "A/1"}]}
assert new.attrs["ome"] == {"version": "0.5", "plate": plate | {"version": "0.5"}}
assert old.attrs["plate"] == plate | {"version": "0.4"}
assert new["A"]["1"].attrs["ome"]["well"]["images"] == [{"path": "1"}]
assert old["A"]["1"].attrs["well"]["images"] == [{"path": "0", "acquisition": 7}, {"path": "1"}]
"""


def test_what_zarr_python_writes_is_read(cli):
    (cli.dir / "want/levels").mkdir(parents=True)
    zarr_python(cli.dir, MAKE)
    cli.run("in", "-o", "out/{stem}.npy")
    wanted = sorted(path.name for path in cli.dir.glob("want/*.npy"))
    assert sorted(path.name for path in cli.dir.glob("out/*.npy")) == wanted
    for name in wanted:
        same(np.load(cli.dir / "out" / name), np.load(cli.dir / "want" / name))

    cli.run("in/five.zarr/", "--level", 1, "-o", "level.ome.tif")
    same(tifffile.imread(cli.dir / "level.ome.tif"), np.load(cli.dir / "want/levels/five.npy"))
    for name, factor in ("in/four.zarr", 1), ("level.ome.tif", 2):
        facts = json.loads(cli("info", name, "--json").stdout)
        assert facts["axes"] == "czyx" and facts["channel_names"] == ["DAPI", "GFP"]
        assert facts["scale"]["x"] == {"size": 0.25 * factor, "unit": "µm"}
        assert facts["scale"]["z"]["size"] == 3

    cli.run("in/fortran.zarr", "--set", "input.axes=t,y,x", "-o", "t{t}.npy")
    same(np.load(cli.dir / "t3.npy"), np.load(cli.dir / "want/fortran.npy")[3])
    cli.run("in/plate.zarr", "-o", "copy/", "--exclude", "A/1/0")
    cli.run("in/plate.zarr", "-o", "old/", "--set", "output.zarr_version=2")
    zarr_python(cli.dir, CHECK_PLATES)
    other = cli.write("other/.zattrs", '{"mine": 1}')
    assert "another Zarr store" in cli.run("in/plate.zarr", "-o", "other/").stderr
    assert other.read_text() == '{"mine": 1}'
    assert json.loads(cli("info", "copy/A/1/1", "--json").stdout)["axes"] == "czyx"

    for name in "shardend.zarr/c/0/1", "gzip3.zarr/c.1.1", "blosc3.zarr/c/0/0", "zstd2.zarr/2.0":
        path = cli.dir / "in" / name
        path.write_bytes(path.read_bytes()[:-3])
        folder, key = name.split("/", 1)
        said = cli.run(f"in/{folder}", "-o", "bad.npy", status=1).stderr
        assert f"{folder}: damaged Zarr: chunk {key}: " in said


DUMP = """
import glob, pickle
found = {}
for path in glob.glob("out/*.zarr"):
    node = zarr.open(path, mode="r")
    arrays = [node] if isinstance(node, zarr.Array) else [node[k] for k in sorted(node)]
    found[path[4:-5]] = (node.metadata.zarr_format, dict(node.attrs),
                         [(a[...].tobytes(), a.dtype.str, a.shape) for a in arrays])
pickle.dump(found, open("found", "wb"))
"""


def test_zarr_python_reads_what_is_written(cli):
    (cli.dir / "in").mkdir()
    rgb = noise(36, 52)
    stack = noise(2 * 3 * 2 * 20, 36, dtype=np.uint16)[..., 0].reshape(2, 3, 2, 20, 36)
    described = {"axes": "TZCYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    described["Channel"] = {"Name": ["a b", "µ"]}
    tifffile.imwrite(cli.dir / "in/rgb.tif", rgb)
    tifffile.imwrite(cli.dir / "in/stack.tif", stack, ome=True, metadata=described)
    arrays = {"line": np.arange(9.0), "wide": np.arange(360).reshape(3, 4, 5, 6) * 1j}
    arrays |= {"mask": rgb[..., 0] > 99, "empty": np.zeros((0, 3), "i4")}
    for name, values in arrays.items():
        np.save(cli.dir / f"in/{name}.npy", values)
    cli.run("in", "-o", "out/{stem}.zarr", "--set", "output.compression=deflate")
    cli.run("in", "-o", "out/{stem}2.zarr", "--set", "output.zarr_version=2")
    for v in 2, 3:
        keys = f"zarr_version={v}", "tile=16", "overviews=auto"
        options = [word for key in keys for word in ("--set", f"output.{key}")]
        cli.run("in/*.tif", "-o", f"out/{{stem}}{v}.ome.zarr", *options)

    zarr_python(cli.dir, DUMP)
    found = pickle.loads((cli.dir / "found").read_bytes())

    def levels(name):
        return [np.frombuffer(data, kind).reshape(shape) for data, kind, shape in found[name][2]]

    for name, values in (arrays | {"rgb": rgb, "stack": stack}).items():
        assert (found[name][0], found[name + "2"][0]) == (3, 2)
        same(levels(name)[0], values)
        same(levels(name + "2")[0], values)
    for v in 2, 3:
        for name, values in ("rgb", rgb.transpose(2, 0, 1)), ("stack", stack.swapaxes(1, 2)):
            full, half, _ = levels(f"{name}{v}.ome")
            same(full, values)
            mean = sum(values[..., y::2, x::2] / 4 for y in (0, 1) for x in (0, 1))
            assert np.abs(half - mean).max() <= 0.5
        version, attributes, _ = found[f"stack{v}.ome"]
        ome = attributes["ome"] if v == 3 else attributes
        image = ome["multiscales"][0]
        assert (version, (ome if v == 3 else image)["version"]) == (v, f"0.{v + 2}")
        assert [axis["name"] for axis in image["axes"]] == list("tczyx")
        assert image["axes"][-1]["unit"] == "micrometer"
        assert image["datasets"][1]["coordinateTransformations"][0]["scale"] == [1, 1, 2, 1, 1]
        assert [channel["label"] for channel in ome["omero"]["channels"]] == ["a b", "µ"]
    cli.run("out/rgb*.zarr", "-o", "back/{stem}.tif")
    for name in "rgb", "rgb2", "rgb2.ome", "rgb3.ome":
        same(tifffile.imread(cli.dir / f"back/{name}.tif"), rgb)


def test_no_data_is_as_gdal_and_xarray_have_it(cli):
    gdal = pytest.importorskip("osgeo.gdal")
    pixels = grey().astype("f4")
    pixels[:2], pixels[4:] = -9999, 0
    scene = gdal.GetDriverByName("MEM").Create("", 6, 8, 1, gdal.GDT_Float32)
    scene.SetGeoTransform([500000, 10, 0, 4000000, 0, -10])
    scene.WriteRaster(0, 0, 6, 8, pixels.tobytes())
    scene.GetRasterBand(1).SetNoDataValue(-9999)
    store(cli.dir / "in/plain.zarr", pixels)
    gdal.Translate(str(cli.dir / "in/gdal.zarr"), scene, format="Zarr")
    encoded = base64.b64encode(struct.pack("<d", -9999)).decode()
    for name, attributes in ("new", {"_FillValue": encoded}), ("cf", {"missing_value": -9999}):
        store(cli.dir / f"in/{name}.zarr", pixels)
        cli.write(f"in/{name}.zarr/.zattrs", json.dumps(attributes))
    cli.run("in", "-o", "2/{stem}.zarr", "--set", "output.zarr_version=2")  # but not X and Y
    cli.run("2", "-o", "3/{stem}.ome.zarr")
    cli.run("3", "-o", "tif/{stem}.tif")
    for name in "plain", "gdal", "new", "cf":
        for path in f"2/{name}.zarr", f"tif/{name}.ome.tif":
            found = gdal.Open(str(cli.dir / path))
            assert found.GetRasterBand(1).GetNoDataValue() == (None if name == "plain" else -9999)
            assert found.ReadRaster() == pixels.tobytes()
    written = json.loads((cli.dir / "3/gdal.ome.zarr/0/zarr.json").read_text())
    assert (written["fill_value"], written["attributes"]["_FillValue"]) == (-9999, encoded)


def check_chunks_from_the_device(cli, cases, *args, **options):
    """Python's gzip checks each chunk's CRC and length. Chunks of zeros are left out."""
    (cli.dir / "in").mkdir(exist_ok=True)
    for name, pixels in cases.items():
        pixels[:, :128] = 0
        np.save(cli.dir / f"in/{name}.npy", pixels)
    keys = "tile = 128\ncompression = deflate\n"
    cli.write(
        "zarr.ini",
        f"[output a]\nfile = out/{{stem}}.zarr\n{keys}"
        f"[output b]\nfile = out/{{stem}}.ome.zarr\n{keys}overviews = 1\nzarr_version = 2\n",
    )

    def chunks(env):
        used = codec_use(cli.run("zarr.ini", "in", "--profile", *args, env=env, **options))
        found = {
            str(path.relative_to(cli.dir / "out")): gzip.decompress(path.read_bytes())
            for path in (cli.dir / "out").rglob("[0-9]")
            if path.is_file()
        }
        shutil.rmtree(cli.dir / "out")
        return found, used["encoded"]

    found, encoded = chunks(DEVICE)
    assert encoded == (2 * len(cases), 0)
    assert chunks(HOST) == (found, encoded[::-1])
    for name, pixels in cases.items():
        tile = pixels[:128, 128:256]
        plain, planar = ("c/0/1", "0/0/1") if tile.ndim == 2 else ("c/0/1/0", "0/2/0/1")
        assert found[f"{name}.zarr/{plain}"] == tile.tobytes()
        assert found[f"{name}.ome.zarr/{planar}"] == np.atleast_3d(tile)[..., -1].tobytes()
        assert f"{name}.zarr/{plain.replace('1', '0')}" not in found


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])
def test_chunks_from_the_device(each):
    """They take half a segment of the encoder, one and a half, and several."""
    cases = {"rgb": noise(300, 401), "labels": noise(1100, 700, 1).squeeze().astype("i8") % 3}
    check_chunks_from_the_device(each, cases, "--memory", "8M")


def test_a_store_goes_through_in_tiles(each):
    pixels = noise(1500, 1300)
    tifffile.imwrite(each.dir / "a.tif", pixels)
    each.run("a.tif", "-o", "a.ome.zarr", "--set", "output.tile=112")
    each.run("a.ome.zarr", "-s", "invert", "-o", "b.zarr", "--memory", "8M")
    each.run("b.zarr", "-o", "b.npy")
    same(np.load(each.dir / "b.npy"), 255 - pixels)


def test_a_store_is_a_reference_and_a_result_over_all_files(cli):
    for name, seed in ("in/a", 0), ("in/b", 1), ("dark", 2), ("most", 3):
        store(cli.dir / f"{name}.zarr", grey(seed))
    cli.run("in", "-s", "project:axis=files:op=max", "-o", "most.zarr")
    cli.run("most.zarr", "-s", "subtract:other=dark.zarr", "-o", "a.npy")
    most = np.maximum(grey(0), grey(1))
    same(np.load(cli.dir / "a.npy"), most - np.minimum(most, grey(2)))


def test_bad_stores_fail_by_name(cli):
    cases = {
        "codec": ({"compressor": {"id": "lzma"}}, "unknown codec 'lzma'"),
        "filter": ({"filters": [{"id": "delta"}]}, "unknown codec 'delta'"),
        "text": ({"dtype": "<U4"}, "type '<U4'"),
        "shape": ({"shape": [2**40, 2**40]}, "over the limit"),
        "pixels": ({"shape": [2**20, 2**20]}, "--max-pixels"),
        "chunks": ({"chunks": [2**20, 2**20]}, "2 GiB"),
        "zero": ({"chunks": [0, 6]}, "chunks is not valid"),
        "separator": ({"dimension_separator": "/../"}, "dimension_separator"),
        "short": ({"chunks": [5, 6]}, "holds 24 bytes, expected 30"),
        "json": ({}, ".zarray:1: damaged"),
    }
    for name, (changes, _) in cases.items():
        store(cli.dir / f"in/{name}.zarr", grey(), **changes)
    cli.write("in/json.zarr/.zarray", "{")
    store(cli.dir / "in/good.zarr", grey())
    for name, path in ("up", "../good.zarr"), ("absolute", str(cli.dir / "in/good.zarr")):
        image = {"axes": ["y", "x"], "datasets": [{"path": path}]}
        cli.write(f"in/{name}.zarr/.zgroup", '{"zarr_format": 2}')
        cli.write(f"in/{name}.zarr/.zattrs", json.dumps({"multiscales": [image]}))
        cases[name] = (None, "inside the store")
    said = cli.run("in", "-o", "out/", status=1).stderr.splitlines()
    for name, (_, cause) in cases.items():
        assert any(f"in/{name}.zarr: " in line and cause in line for line in said), (name, said)
    assert [path.name for path in cli.dir.glob("out/*") if path.name != ".jitsvc"] == ["good.zarr"]


def test_only_a_store_is_replaced_and_only_by_a_whole_one(cli):
    store(cli.dir / "a.zarr", grey())
    store(cli.dir / "b.zarr", grey(1), chunk=2)
    cli.run("a.zarr", "-o", "b.zarr")
    assert sorted(os.listdir(cli.dir / "b.zarr")) == ["c", "zarr.json"]
    assert "--in-place" in cli.run("b.zarr", "-o", "b.zarr", "--in-place", status=1).stderr
    shutil.copytree(cli.dir / "a.zarr", cli.dir / "bad.zarr")
    (cli.dir / "bad.zarr/1.0").write_bytes(b"?")
    cli.run("bad.zarr", "-o", "b.zarr", status=1)
    cli.run("b.zarr", "-o", "b.npy")
    same(np.load(cli.dir / "b.npy"), grey())
    for name, text in ("notes.txt", "mine"), ("zarr.json", "{}"), (".zgroup", '{"zarr_format": 2}'):
        kept = cli.write(f"{name}.zarr/{name}", text)
        assert "not replaced" in cli.run("a.zarr", "-o", f"{name}.zarr", status=1).stderr
        assert os.listdir(kept.parent) == [name]
    for name, added in [
        ("c.ome.zarr", "labels/nuclei/zarr.json"),
        ("c.zarr", "notes.txt"),
        ("d.ome.zarr", "0/notes.txt"),
        ("d.zarr", "2024/notes.txt"),
        ("e.zarr", ".git/HEAD"),
    ]:
        for _ in range(2):
            cli.run("a.zarr", "-o", name)
        kept = cli.write(f"{name}/{added}", "mine")
        assert "beside its pixels" in cli.run("a.zarr", "-o", name, "--resume", status=1).stderr
        assert kept.read_text() == "mine"
    assert not list(cli.dir.glob(".jitsvc-*"))


@pytest.mark.parametrize("options", [(), ("--verify",)])
def test_resume_sees_a_changed_chunk(cli, options):
    for name in "abc":
        store(cli.dir / f"in/{name}.zarr", grey())
    for shard in "0/2", "1/2":
        cli.run("in", "-o", "out/", "--shard", shard, *options)

    def versions():
        return [(cli.dir / f"out/{name}.zarr/zarr.json").stat().st_mtime_ns for name in "abc"]

    before = versions()
    (cli.dir / "in/a.zarr/1.0").write_bytes(bytes(24))
    (cli.dir / "out/b.zarr/c/0/0").unlink()
    cli.run("in", "-o", "out/", "--resume", *options)
    assert [now != then for now, then in zip(versions(), before, strict=True)] == [1, 1, 0]
