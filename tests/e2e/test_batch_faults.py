"""Plugins that crash or hang, signals, and disks that refuse."""

import contextlib
import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from batches import (
    ASSERT,
    CRASH,
    HANG,
    UNGUARDED,
    Background,
    add_moody,
    children,
    files,
    is_running,
    memory_limit,
    moody_of,
    picture,
    pictures,
    pixels,
    report,
    statuses,
    table,
    wait_for,
)
from harness import JITSVC

MOODY_RUN = ["in", "-p", "p", "-s", "moody", "-o", "out/", "--report", "r.jsonl"]


@pytest.mark.parametrize(
    ("mark", "options", "cause"),
    [
        (CRASH, [], "crashed|faulted"),
        (ASSERT, [], "faulted"),
        (HANG, ["--timeout", 1], "timed out"),
    ],
    ids=["illegal-address", "assert", "hang"],
)
def test_one_bad_image_in_fifty(each, mark, options, cause):
    images = pictures(each, 50, {17: mark})
    add_moody(each)
    steps = ["-s", "dim:factor=1", "-s", "moody", "-s", "invert"]
    arguments = ["in", "-p", "p", *steps, "-o", "out/", "--report", "r.jsonl", "-j", 4, *options]
    done = each.run(*arguments, status=1, env=UNGUARDED)

    (failure,) = [line for line in report(each.dir / "r.jsonl") if line["status"] != "ok"]
    assert (failure["input"], failure["status"]) == ("in/017.tif", "failed")
    assert failure["error"].startswith("in/017.tif: service 'moody' ")
    assert any(word in failure["error"] for word in cause.split("|"))
    assert failure["error"] in done.stderr
    del images["017"]
    assert files(each.dir / "out") == [f"{stem}.tif" for stem in images]
    for stem, image in images.items():
        assert np.array_equal(pixels(each.dir / f"out/{stem}.tif"), 255 - moody_of(image))


def test_a_plugin_that_always_faults_stops_the_run(cli):
    pictures(cli, 60, dict.fromkeys(range(60), CRASH))
    add_moody(cli)
    done = cli.run(*MOODY_RUN, status=3, env=UNGUARDED)
    assert "giving up: service 'moody'" in done.stderr and "--resume" in done.stderr
    counts = {status: len(stems) for status, stems in statuses(cli.dir / "r.jsonl").items()}
    assert counts == {"failed": 8, "pending": 52}


def test_a_run_without_a_journal_does_not_advise_resuming(cli):
    pictures(cli, 9, dict.fromkeys(range(9), CRASH))
    add_moody(cli)
    done = cli.run(*MOODY_RUN, "--state", "/dev/null", status=3, env=UNGUARDED)
    assert "--resume" not in done.stderr


def test_a_bad_start_does_not_stop_the_run(cli):
    pictures(cli, 30, dict.fromkeys(range(10), CRASH))
    for i in range(100):
        cli.write(f"in/0-damaged{i}.tif", "II*\0")
    add_moody(cli)
    cli.run(*MOODY_RUN, status=1, env=UNGUARDED)
    assert statuses(cli.dir / "r.jsonl")["ok"] == [f"{i:03}" for i in range(10, 30)]


@pytest.fixture
def stuck(cli):
    """A run that has done three inputs, hangs in the fourth and has two to go."""
    pictures(cli, 6, {3: HANG})
    add_moody(cli)
    with Background(cli, "run", *MOODY_RUN, "-j", 1) as run:
        run.until((cli.dir / "out/002.tif").exists)
        yield run


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly(cli, stuck, number):
    (worker,) = children(stuck.pid)
    os.killpg(stuck.pid, number)
    assert stuck.wait(60) == 128 + number
    assert not is_running(worker)
    assert "--resume" in stuck.log()
    done, left = ["000", "001", "002"], ["003", "004", "005"]
    assert statuses(cli.dir / "r.jsonl") == {"ok": done, "pending": left}
    assert files(cli.dir / "out") == [f"{stem}.tif" for stem in done]
    picture(cli, "in/003.tif")
    cli.run(*MOODY_RUN, "--resume")
    assert statuses(cli.dir / "r.jsonl") == {"skipped": done, "ok": left}


def test_no_worker_outlives_its_supervisor(stuck):
    (worker,) = children(stuck.pid)
    stuck.kill()
    wait_for(lambda: not is_running(worker), 30)


def test_a_killed_worker_costs_no_item(cli, stuck):
    image = picture(cli, "in/003.new", format="TIFF")
    (cli.dir / "in/003.new").replace(cli.dir / "in/003.tif")
    os.kill(children(stuck.pid)[0], signal.SIGKILL)
    assert stuck.wait(60) == 0
    assert np.array_equal(pixels(cli.dir / "out/003.tif"), moody_of(image))


def test_workers_that_die_never_make_in_place_apply_twice(cli):
    images = pictures(cli, 300)
    arguments = ["in", "-s", "invert", "-o", "in/", "--in-place", "--sync", "-j", 8]
    journal = cli.dir / "in/.jitsvc/0.journal"

    def records():
        return journal.read_bytes().count(b"\n") if journal.exists() else 0

    with Background(cli, "run", *arguments) as run:
        while run.poll() is None:
            enough = records() + 30
            while run.poll() is None and records() < enough:
                time.sleep(0.001)
            for worker in children(run.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(worker, signal.SIGKILL)
        assert run.returncode == 0, run.log()
    for stem, image in images.items():
        assert np.array_equal(pixels(cli.dir / f"in/{stem}.tif"), 255 - image)


def test_an_edit_never_mixes_two_versions(cli, stuck):
    source = cli.dir / "p/moody.cu"
    source.write_text(source.read_text().replace("1 - p.x", "p.x"))
    os.kill(children(stuck.pid)[0], signal.SIGKILL)
    assert stuck.wait(60) == 3
    assert "changed during the run" in stuck.log() and len(files(cli.dir / "out")) == 3


def test_a_full_disk_leaves_no_partial_file(cli):
    pictures(cli, 2)
    picture(cli, "in/large.tif", size=(400, 400))
    cli.write("out/large.tif", "from before")
    done = subprocess.run(
        [JITSVC, "run", "-d", "cpu", "in", "-o", "out/"],
        cwd=cli.dir,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert done.returncode == 1 and "in/large.tif: out/large.tif" in done.stderr
    assert files(cli.dir / "out") == ["000.tif", "001.tif", "large.tif"]
    assert (cli.dir / "out/large.tif").read_text() == "from before"


@pytest.mark.parametrize("shard", [[], ["--shard", "0/1"]])
def test_failed_writes_keep_the_last_table(cli, shard):
    pictures(cli, 2, size=(40, 40))
    picture(cli, "in/large.tif", size=(400, 400))
    cli.write("job.ini", "[output]\nfile = out/\n[table]\nfile = t.csv\ncolumns = path")
    command = ["job.ini", "in", *shard]
    cli.run(*command)
    (written,) = cli.dir.glob("t.*csv")
    whole = table(written)
    assert len(whole) == 4
    for size, cause in {3000: "every input failed", 30000: "some outputs could not be"}.items():
        done = cli.run(*command, status=1, under=["prlimit", f"--fsize={size}"])
        assert f"{written.name}: is left as an earlier run wrote it, since {cause}" in done.stderr
        assert table(written) == whole
    cli.write("in/large.tif", "II*\0")
    cli.run(*command, status=1)
    assert table(written) == whole[:3]


def test_places_that_cannot_be_written(cli):
    pictures(cli, 2)
    cli.write("wall", "a file, not a folder")
    assert "2 failed" in cli.run("in", "-o", "wall/out/", status=1).stderr
    assert "cannot be resumed" in cli.run("in", "-o", "out/", "--state", "wall/state").stderr
    done = cli.run("in", "-o", "out/", "--report", "wall/r.jsonl", status=1)
    assert done.stderr.startswith("warning: wall/r.jsonl: cannot be written")


def test_an_item_beyond_memory_fails_alone(each):
    manifest = """
        [plugin]
        kind = kernel
        [input src]
        type = f32
        shape = n
        [output dst]
        type = f32
        shape = n
        [scratch heap]
        type = f32
        shape = n > 3 ? 1e14 : 1
        [pass greedy]
        block = 1
        grid = n
        args = src, heap, dst
    """
    source = """
        __global__ void greedy(const float *src, float *heap, float *dst)
        {
            dst[blockIdx.x] = src[blockIdx.x];
        }
    """
    each.plugin("greedy", manifest, source)
    for name, length in {"a": 3, "b": 4, "c": 2}.items():
        each.save(f"in/{name}.npy", np.ones(length, np.float32))
    env = {"ASAN_OPTIONS": UNGUARDED["ASAN_OPTIONS"] + ":allocator_may_return_null=1"}
    done = each.run("in", "-p", "p", "-s", "greedy", "-o", "out/", "-j", 2, status=1, env=env)
    assert done.stderr.count("in/b.npy: ") == 1 and "memory" in done.stderr
    assert files(each.dir / "out") == ["a.npy", "c.npy"]


# A copy that declares no `reach`, and so cannot run in tiles.
WHOLE_MANIFEST = """
    [plugin]
    kind = kernel
    [input src]
    type = u8
    shape = h, w
    [output dst]
    type = u8
    shape = h, w
    [pass copy]
    block = 1
    grid = h
    args = src, dst, w
"""
WHOLE_SOURCE = """
    __global__ void copy(const unsigned char *src, unsigned char *dst, int w)
    {
        memcpy(dst + blockIdx.x * w, src + blockIdx.x * w, w);
    }
"""


@pytest.mark.parametrize("lanes", [1, 3])
def test_an_input_beyond_the_containers_memory_is_never_started(cli, lanes):
    """Each input takes twice its size. The one that needs most of the memory runs alone."""
    for name, megabytes in {"a-huge": 9, "b-large": 6, "c-small": 1}.items():
        cli.save(f"in/{name}.npy", np.full((megabytes << 10, 1024), 5, np.uint8))
    arguments = ["in", "-o", "out/", "-j", lanes]
    cli.plugin("whole", WHOLE_MANIFEST, WHOLE_SOURCE)
    done = cli.run(*arguments, "-p", "p", "-s", "whole", status=1, under=memory_limit(16))
    assert "in/a-huge.npy: whole: takes the whole image" in done.stderr
    assert "needs 18 MiB of memory" in done.stderr and "leaves 15 MiB" in done.stderr
    assert files(cli.dir / "out") == ["b-large.npy", "c-small.npy"]
    assert (cli.load("out/b-large.npy") == 5).all()
    cli.run(*arguments, "-s", "invert", under=memory_limit(16))  # in tiles
    assert (cli.load("out/a-huge.npy") == 250).all()


@pytest.mark.parametrize(
    ("verb", "number"),
    [("run", signal.SIGTERM), ("run", signal.SIGKILL), ("check", signal.SIGINT)],
)
def test_an_interrupted_compile_leaves_nothing(cli, verb, number):
    picture(cli, "a.tif")
    add_moody(cli)
    compiler = cli.write("stalls", f"#!/bin/sh\necho $$ >> '{cli.dir}/pids'\nexec sleep 100\n")
    compiler.chmod(0o755)
    pids, temporary = cli.write("pids", ""), cli.dir / "tmp"
    temporary.mkdir()
    arguments = ["a.tif", "-s", "moody", "-o", "b.tif"] if verb == "run" else []
    env = {"TMPDIR": str(temporary), "JITSVC_CXX": str(compiler)}
    with Background(cli, verb, "-p", "p", *arguments, env=env) as run:
        run.until(pids.read_text)
        assert list(temporary.iterdir())
        os.killpg(run.pid, number)
        run.wait(60)
    wait_for(lambda: not list(temporary.iterdir()), 10)
    wait_for(lambda: not any(map(is_running, pids.read_text().split())), 10)


def test_a_kill_as_the_compile_folder_appears_leaves_nothing(cli):
    compiler, temporary = cli.write("stalls", "#!/bin/sh\nexec sleep 100\n"), cli.dir / "tmp"
    compiler.chmod(0o755)
    temporary.mkdir()
    env = {"TMPDIR": str(temporary), "JITSVC_CXX": str(compiler)}
    with Background(cli, "check", "-s", "invert", env=env) as run:
        while not os.listdir(temporary):  # a pause would miss the moment
            assert run.poll() is None
        os.killpg(run.pid, signal.SIGKILL)
    wait_for(lambda: not os.listdir(temporary), 10)
