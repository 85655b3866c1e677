"""Sums, parts and journal records that users keep; tests/data/README.md describes them."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import tifffile
from harness import ROOT
from numpy.testing import assert_allclose
from released import files_in
from test_across_files import reference
from workbench import read_table

STORED = ROOT / "tests/data/plate-1"


@pytest.fixture(autouse=True)
def plate(cli):
    shutil.copytree(STORED, cli.dir, dirs_exist_ok=True)
    subprocess.run(["tar", "--no-same-owner", "-xf", "runs.tar.xz"], cwd=cli.dir, check=True)


def wells(cli):
    """Their names, and an array of well, channel, y and x with NaN for no-data."""
    paths = sorted(cli.dir.glob("in/*.tif"))
    counts = np.float64([tifffile.imread(path) for path in paths]).reshape(-1, 2, 5, 6)
    return [path.name[:2] for path in paths[::2]], np.where(counts > 0, counts, np.nan)


def check_image(cli, path, want):
    assert_allclose(tifffile.imread(cli.dir / path), np.nan_to_num(want), 1e-6, 1e-30)


def check_sums(cli):
    names, counts = wells(cli)
    for op in ("max", "mean", "std"):
        check_image(cli, f"sums/{op}.tif", reference(op, counts))
    for kind in ("single", "double"):
        stack = np.stack([cli.load(f"{kind}s/{name}.npy") for name in names])
        check_image(cli, f"sums/{kind}.tif", reference("std", stack))
    valid = [channel[~np.isnan(channel)] for channel in counts.swapaxes(0, 1)]
    want = [(c, values.size, values.mean()) for c, values in enumerate(valid)]
    assert_allclose(np.float64(read_table(cli.dir / "sums/all.csv")[1]), want, 1e-12)


def remove_results(cli, folder):
    """Returns what the whole run's files held."""
    files = files_in(cli.dir / folder)
    found = {name: data for name, data in files.items() if ".shard-" not in name}
    for name in found:
        (cli.dir / folder / name).unlink()
    return found


def test_stored_parts_are_merged(cli):
    for name in remove_results(cli, "sums"):
        cli("merge", "sums/" + name.replace(".", ".shard-*."), "-o", f"sums/{name}")
    check_sums(cli)


def test_stored_tables_and_reports_are_merged(cli):
    whole = remove_results(cli, "wells")
    for name in ("spots.csv", "levels.csv", "report.jsonl"):
        done = cli("merge", "wells/" + name.replace(".", ".shard-*."), "-o", name)
        assert "warning" not in done.stderr
    assert all((cli.dir / name).read_bytes() == whole[name] for name in ("spots.csv", "levels.csv"))
    assert (cli.dir / "report.jsonl").read_text().count('"ok"') == 4


def test_stored_results_and_sums_are_resumed(cli):
    kept = [*cli.dir.glob("sums/.jitsvc/*/*.jitsvc-value"), cli.dir / "sums/max.tif"]
    times = [path.stat().st_mtime_ns for path in kept]
    assert "0 done, 4 skipped" in cli.run("sums.ini", "--resume").stderr
    assert [path.stat().st_mtime_ns for path in kept] == times
    remove_results(cli, "sums")
    cli.run("sums.ini", "--resume")
    assert [path.stat().st_mtime_ns for path in kept[:-1]] == times[:-1]
    check_sums(cli)
    shutil.copytree(cli.dir / "later", cli.dir / "in", dirs_exist_ok=True)
    assert "1 done, 4 skipped" in cli.run("sums.ini", "--resume").stderr
    check_sums(cli)


def test_a_median_is_finished_from_its_stored_planes(cli):
    assert "0 done, 4 skipped" in cli.run("median.ini", "--resume").stderr
    check_image(cli, "median/median.tif", reference("median", wells(cli)[1]))


def test_tables_are_rebuilt_from_stored_records_of_groups_and_objects(cli):
    before = files_in(cli.dir / "wells")
    for name in ("spots", "levels"):
        (cli.dir / f"wells/{name}.csv").unlink()
    assert "0 done, 4 skipped" in cli.run("wells.ini", "--resume").stderr
    assert files_in(cli.dir / "wells") == before


def test_a_record_in_an_attribute_is_resumed(cli):
    try:
        record = (cli.dir / "one.attribute").read_bytes()
        os.setxattr(cli.dir / "one.npy", "user.jitsvc.journal1", record)
    except OSError:
        pytest.skip("the file system has no extended attributes")
    assert "1 skipped" in cli.run("in/A1_GFP.tif", "-o", "one.npy", "--resume").stderr


def test_a_task_finds_its_shard_in_a_stored_slurm_array(cli):
    cli.write("wells/.jitsvc/slurm-array-of-2", "3-7:4")
    task = {"SLURM_ARRAY_TASK_ID": 7, "JITSVC_SHARD_COUNT": 2}
    done = cli.run("wells.ini", "--shard", "auto", "--resume", env=task)
    assert "0 done, 1 skipped" in done.stderr and "warning" not in done.stderr
