"""Times jitsvc from file to file, beside the floor of the bus and other tools."""

import argparse
import functools
import multiprocessing
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import costs, peers, throughput
from .bench import Bench
from .workloads import WORKLOADS

PARTS: dict[str, Callable[[Bench], None]] = {
    **{name: functools.partial(throughput.measure, workload=w) for name, w in WORKLOADS.items()},
    "memory": costs.memory,
    "flat": costs.flat,
    "first": costs.first,
}


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [] if text == "none" else text.split(",")
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(known)}")
        return names

    return parse


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench-files BENCH_FILES=", description=__doc__)
    add = parser.add_argument
    add("--parts", type=some_of(PARTS), default=list(PARTS), help=f"of {','.join(PARTS)}")
    every_peer = list(peers.MODULES)
    add("--peers", type=some_of(every_peer), default=every_peer, help=f"of {every_peer}, or none")
    add("--devices", type=some_of(["cuda", "cpu"]), help="by default the GPU, if any, and the CPU")
    add("--no-floor", dest="floor", action="store_false", help="leave the floor out")
    add("--frames", type=count, help="3840x2160 frames: 1024, or without a GPU 16 for each core")
    add("--cpu-frames", type=count, help="how many of them --device cpu gets: 16 for each core")
    add("--small-frames", type=count, default=20000, help="256x256 frames: %(default)s")
    add("--peer-seconds", type=float, default=1, help="least time for a peer: %(default)s")
    add("--verify", type=count, default=8, help="outputs of a run to decode: %(default)s")
    add("--extra", type=shlex.split, default=[], help="more for jitsvc, as in --extra=--profile")
    add("--limit", type=float, default=120, help="seconds before a run fails: %(default)s")
    add("--photos", type=Path, help="a folder of PNG photographs")
    add("--fpnge", type=Path, help="fpnge as a shared library, for the tuned script")
    add("--scratch", type=Path, default="/dev/shm", help="where the files go: %(default)s")
    add("--keep", type=Path, help="a folder there in which the inputs stay for the next run")
    add("--cache", type=Path, help="a compile cache to use; by default a new one")
    add("--build", type=Path, default="build", help="where the programs are")
    options = parser.parse_args()

    options.cores = len(os.sched_getaffinity(0))
    options.fpnge = options.fpnge and options.fpnge.resolve()
    options.cpu_only_for_targets = not options.devices and has_gpu(options.build)
    options.devices = options.devices or ["cuda"] * options.cpu_only_for_targets + ["cpu"]
    options.cpu_frames = options.cpu_frames or 16 * options.cores
    options.frames = options.frames or (1024 if "cuda" in options.devices else options.cpu_frames)
    return options


def has_gpu(build: Path) -> bool:
    return subprocess.run([build / "bench/floor"], capture_output=True).returncode == 0


def describe_machine(options: argparse.Namespace) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    text = f"{options.cores} cores of {models[0] if models else os.uname().machine}"
    if "cuda" in options.devices and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        names = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
        text += "".join(f", {name}" for name in names)
    return text


def run_parts(bench: Bench) -> None:
    for part in bench.options.parts:
        print(part)
        start = time.perf_counter()
        with bench.attempt(part):
            PARTS[part](bench)
        print(f"  ({time.perf_counter() - start:.0f} s)")


def main() -> int:
    options = parse_options()
    sys.stdout = os.fdopen(sys.stdout.fileno(), "w", buffering=1)
    print(describe_machine(options))
    if not options.photos:
        print("PHOTOS is not set, so the frames are synthetic: sizes and speeds will differ.")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    # Every process has a core to itself; and starts from a server that has done the slow imports.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["file_bench.throughput"])
    with (
        tempfile.TemporaryDirectory(prefix="jitsvc-bench-", dir=options.scratch) as scratch,
        ProcessPoolExecutor(options.cores, context) as pool,
    ):
        bench = Bench(options, Path(scratch), pool)
        run_parts(bench)
        print(f"{len(bench.missed)} targets missed", *bench.missed, sep="\n")
        if bench.failed:
            print(f"failed: {', '.join(bench.failed)}")
    return 1 if bench.failed else 0


if __name__ == "__main__":
    sys.exit(main())
