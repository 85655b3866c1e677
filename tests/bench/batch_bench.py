"""Times what a batch adds to the work itself: growth, resume, supervision, watch and compiles."""

import argparse
import io
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile
from file_bench import process
from file_bench.bench import Bench
from PIL import Image

PAINT = "__device__ float4 paint(float4 p) {{ p.x = {} / 255.0f; return p; }}\n"
FILES_PER_FOLDER = 1000
POOL = ThreadPoolExecutor(8)


def make_inputs(folder: Path, count: int, side: int) -> np.ndarray:
    """Copies of one image, a ramp with some noise, which is returned."""
    ramp = np.add.outer(np.arange(side), np.arange(side))[..., None] * 120 // side
    image = (ramp + np.random.default_rng(0).integers(0, 8, (side, side, 3))).astype(np.uint8)
    tiff = io.BytesIO()
    tifffile.imwrite(tiff, image, photometric="rgb")
    data = tiff.getvalue()

    def fill(first: int) -> None:
        (folder / str(first)).mkdir(parents=True)
        for index in range(first, min(first + FILES_PER_FOLDER, count)):
            (folder / str(first) / f"{index}.tif").write_bytes(data)

    list(POOL.map(fill, range(0, count, FILES_PER_FOLDER)))
    return image


def remove(folder: Path) -> None:
    list(POOL.map(shutil.rmtree, [path for path in folder.iterdir() if path.is_dir()]))
    shutil.rmtree(folder)


def check_outputs(folder: Path, count: int, image: np.ndarray) -> None:
    made = list(folder.glob("[0-9]*/*"))
    assert len(made) == count, f"{len(made)} outputs of {count}"
    for path in made[:: max(1, count // 8)]:
        assert np.array_equal(Image.open(path), 255 - image), f"{path} is wrong"


def identity(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


class BatchBench(Bench):
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        super().__init__(options, scratch, POOL)
        self.out = scratch / "out"
        self.env = {**os.environ, "JITSVC_CACHE_DIR": str(self.cache)}

    def command(self, verb: str, *arguments: object) -> list[str]:
        words = [self.options.build / "jitsvc", verb, "-d", self.options.device, *arguments]
        return list(map(str, words))

    def invert(self, inputs: Path, extension: str, *flags: str) -> list[str]:
        output = f"{self.out}/{{dir}}/{{stem}}.{extension}"
        return self.command("run", inputs, "-s", "invert", "-o", output, *flags)

    def growth(self) -> None:
        """Tiny files, so that the time is what each file costs whatever is in it."""
        counts = [int(n * self.options.scale) for n in (10_000, 100_000)]
        runs: list[process.Finished] = []
        for count in counts:
            inputs = self.scratch / f"tiny{count}"
            image = make_inputs(inputs, count, 16)
            if not runs:
                print("  " + process.run(self.invert(inputs / "0", "tif"), 120, self.env).stderr)
            remove(self.out)
            runs.append(process.run(self.invert(inputs, "tif"), 300, self.env, watched=True))
            check_outputs(self.out, count, image)
            seconds, megabytes = runs[-1].seconds, runs[-1].peak_bytes / 1e6
            print(f"  {count} files: {seconds:.2f} s, {count / seconds:.0f}/s, {megabytes:.0f} MB")
        small, large = runs
        self.score(
            "time per file, against a tenth as many", large.seconds / small.seconds / 10, 0, 1.1
        )
        extra = (large.peak_bytes - small.peak_bytes) / (counts[1] - counts[0])
        self.score("memory for each further file, kB", extra / 1e3)

        resumed = process.run(self.invert(inputs, "tif", "--resume"), 120, self.env)
        assert f"0 done, {counts[1]} skipped" in resumed.stderr, resumed.stderr
        self.score(f"resuming {counts[1]} finished files, s", resumed.seconds, most=3)
        for folder in (self.out, *self.scratch.glob("tiny*")):
            remove(folder)

    def timed(self, command: list[str]) -> tuple[float, float]:
        """Wall seconds, and the supervisor's share of the CPU time."""
        start = time.perf_counter()
        with subprocess.Popen([*command, "--quiet"], env=self.env) as run:
            os.waitid(os.P_PID, run.pid, os.WEXITED | os.WNOWAIT)
            seconds = time.perf_counter() - start
            fields = Path(f"/proc/{run.pid}/stat").read_text().rpartition(")")[2].split()
        assert run.returncode == 0, f"exit {run.returncode}"
        user, system, worker_user, worker_system = map(int, fields[11:15])
        return seconds, (user + system) / (user + system + worker_user + worker_system)

    def overhead(self) -> None:
        """The smallest files of the other benchmarks, where the cost per file weighs most."""
        count, inputs = int(20_000 * self.options.scale), self.scratch / "small"
        image = make_inputs(inputs, count, 256)
        kept: list[tuple[float, float]] = []
        bare: list[tuple[float, float]] = []
        for turn in range(1 + 2 * self.options.repeats):
            journal = turn % 2 == 1
            run = self.timed(self.invert(inputs, "png", *[] if journal else ["--state=/dev/null"]))
            check_outputs(self.out, count, image)
            remove(self.out)
            if turn > 0:
                (kept if journal else bare).append(run)
        remove(inputs)
        for name, runs in (("with a journal", kept), ("without", bare)):
            print(f"  {count} 256x256 to PNG, {name}:", *(f"{s:.3f}" for s, _ in runs), "s")
        supervisor = 100 * statistics.median(share for _, share in kept)
        journal_cost = 100 * (1 - min(bare)[0] / min(kept)[0])
        self.score("the supervisor's share of CPU time, %", supervisor)
        self.score("throughput lost to the journal, best of each, %", journal_cost)
        self.score("supervision and journal, %", supervisor + max(journal_cost, 0), most=3)
        losses = [100 * (1 - b[0] / k[0]) for k, b in zip(kept, bare, strict=True)]
        if len(losses) > 1:
            self.score("throughput lost to the journal, mean of pairs, %", statistics.mean(losses))
            self.score("its standard error", statistics.stdev(losses) / len(losses) ** 0.5)

    def watch(self) -> None:
        self.edit_under_watch("alone", [], 0.3)
        self.edit_under_watch("after resize and unsharp", ["resize:scale=0.5", "unsharp"], 0.4)

    def edit_under_watch(self, name: str, before_it: list[str], gpu_target: float) -> None:
        folder = self.scratch / f"live{len(before_it)}"
        output = folder / "out.tif"
        make_inputs(folder, 1, 512)
        (folder / "paint.ini").write_text("[plugin]\nkind = pixel\n")
        steps = [word for step in [*before_it, "paint"] for word in ("-s", step)]
        command = self.command("watch", folder / "0", "-p", folder, *steps, "-o", output)
        delays = []
        (folder / "paint.cu").write_text(PAINT.format(0))
        # A cache of its own, so that every edit is new to the compiler.
        env = {**self.env, "JITSVC_CACHE_DIR": str(folder / "cache")}
        with subprocess.Popen([*command, "--quiet"], env=env) as run:
            try:
                for level in range(9):
                    before = identity(output)
                    start = time.perf_counter()
                    (folder / "paint.cu").write_text(PAINT.format(level))
                    while identity(output) == before:
                        assert time.perf_counter() < start + 60, "no output came"
                        time.sleep(0.002)
                    delays.append(time.perf_counter() - start)
                    assert (tifffile.imread(output)[..., 0] == level).all(), "wrong pixels"
                    time.sleep(0.15)
            finally:
                run.terminate()
        print("  after each save:", *(f"{delay:.3f}" for delay in delays[1:]), "s")
        has_gpu = (
            "cuda:0"
            in subprocess.run([command[0], "doctor"], capture_output=True, text=True).stdout
        )
        target = gpu_target if has_gpu and self.options.device != "cpu" else 0
        self.score(
            f"from saving a plugin to its output, {name}, s",
            statistics.median(delays[1:]),
            0,
            target,
        )

    def chains(self) -> None:
        """The steps are in random order, since chains that are alike would share a kernel."""
        kinds = [
            "gamma:gamma=1.01",
            "saturation:amount=1.01",
            "dim:factor=0.99",
            "invert",
            "levels",
        ]
        for_gpu = self.options.device != "cpu"
        target = ["-d", "cuda", "--arch", "sm_90"] if for_gpu else ["-d", "cpu"]
        for count in (100, 200, 400):
            draw = random.Random(1)
            steps = [word for _ in range(count) for word in ("-s", draw.choice(kinds))]
            env = {**self.env, "JITSVC_CACHE_DIR": str(self.scratch / f"chain{count}")}
            command = [self.options.build / "jitsvc", "check", *target, *steps]
            before = sum(os.times()[2:4])
            subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
            self.score(f"compiling {count} pixel steps, CPU s", sum(os.times()[2:4]) - before)


def main() -> int:
    parts = ["growth", "overhead", "watch", "chains"]
    parser = argparse.ArgumentParser("make bench-batch BENCH_BATCH=", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=parts, default=parts)
    add("--device", default="auto", help="as for jitsvc: %(default)s")
    add("--scale", type=float, default=1, help="of the numbers of files: %(default)s")
    add("--repeats", type=int, default=7, help="of each run that is compared: %(default)s")
    add("--scratch", type=Path, default="/dev/shm", help="where the files go: %(default)s")
    add("--cache", type=Path, help="a compile cache to use; by default a new one")
    add("--build", type=Path, default="build", help="where the program is")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="jitsvc-bench-", dir=options.scratch) as scratch:
        bench = BatchBench(options, Path(scratch))
        for part in options.parts:
            print(part, flush=True)
            with bench.attempt(part):
                getattr(bench, part)()
    print(f"{len(bench.missed)} targets missed", *bench.missed, sep="\n")
    return 1 if bench.failed else 0


if __name__ == "__main__":
    sys.exit(main())
