"""A stored bundle of format 2, with the stages and arguments that format 1 had none of."""

import json
import lzma

import numpy as np
import pytest
import tifffile
from harness import ROOT, assert_close
from test_bundles import without_compiler
from test_release_bundles import DRIVERS, STANDIN
from workbench import GDAL_NODATA, read_table


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_stored_bundle_of_format_2_still_runs(cli, driver):
    """An sm_90 GPU runs the cubins. The stand-in cannot, so it poses as sm_100 to get the PTX."""
    packed = (ROOT / "tests/data/bundle-2/stored.jsb.xz").read_bytes()
    (cli.dir / "b.jsb").write_bytes(lzma.decompress(packed))
    assert json.loads(cli("info", "b.jsb", "--json").stdout)["format"] == 2
    names = ["a", "b", "c", "gaps"]
    stacks = np.random.default_rng(0).integers(1, 600, (4, 3, 2, 5, 7), "u2")
    stacks[-1, :, 1, 0] = 0
    (cli.dir / "in").mkdir()
    for name, stack in zip(names, stacks, strict=True):
        tags = [(GDAL_NODATA, "s", 0, "0", True)] * (name == "gaps")
        path = cli.dir / f"in/{name}.tif"
        tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "ZCYX"}, extratags=tags)
    how = {"under": STANDIN, "env": {"STANDIN_DEVICES": "10.0"}}
    how = how if driver == "stand-in" else {"env": without_compiler(cli)}
    cli("run", "b.jsb", "in", "-d", "cuda:0", "-j", 1, **how)

    rows = []
    for name, stack in zip(names, stacks, strict=True):
        top = stack[:, 1].max(axis=0)
        ramp = np.where(top > 0, top + 34 + np.arange(7), 0).astype("u2")
        assert_close(tifffile.imread(cli.dir / f"out/{name}.tif"), ramp, 0)
        assert_close(cli.load(f"out/{name}.npy"), np.int32(1 + 10 * stack[:, 0].argmax(axis=0)), 0)
        rows += [[f"in/{name}.tif", str(v), str(v.bit_length())] for v in ramp[ramp > 500].tolist()]
    assert read_table(cli.dir / "out/list.csv")[1] == rows
