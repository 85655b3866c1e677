"""Times the kernel workloads. Exits 1 if a result is wrong or a run fails."""

import argparse
import ctypes
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from .engine import Engine
from .ordinary import ORDINARY_WORKLOADS
from .peers import PEERS, Peer, time_on_cpu, time_on_gpu
from .plate import PLATE_WORKLOADS
from .workloads import WORKLOADS, Inputs, time_points_on_one_core, time_workload

ALL_WORKLOADS = WORKLOADS | PLATE_WORKLOADS | ORDINARY_WORKLOADS
CPU_WORKLOADS = ["points", "blur", "bicubic", "lanczos3", "median7", "median30", "tophat15"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("kernel_bench", description=__doc__)

    def add_list(name: str, everything: list[str]) -> None:
        def some(text: str) -> list[str]:
            chosen = [] if text == "none" else text.split(",")
            if not set(chosen) <= set(everything):
                raise ValueError(text)
            return chosen

        described = f"none, or some of {','.join(everything)}"
        parser.add_argument(name, type=some, default=everything, help=described)

    add_list("--devices", ["cuda", "cpu"])
    add_list("--parts", list(ALL_WORKLOADS))
    add_list("--peers", sorted({peer.library for peer in PEERS}))
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--plugins", type=Path, default=Path("plugins"))
    parser.add_argument("--width", type=int, default=15360, help="an even number")
    parser.add_argument("--height", type=int, default=8640, help="an even number")
    parser.add_argument("--points", type=int, default=65536, help="in each of kde's inputs")
    parser.add_argument("--plate", type=int, default=8192, help="its side, a multiple of 256")
    return parser.parse_args()


def open_gpu() -> str | None:
    """The first GPU's name. Its context stays open, so that no workload has to start it again."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    name, context = ctypes.create_string_buffer(96), ctypes.c_void_p()
    if driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0):
        return None
    driver.cuDeviceGetName(name, len(name), 0)
    return name.value.decode()


def verdict(value: float, target: float) -> str:
    return f"  target {target:g}: {'met' if value >= target else 'MISSED'}" if target else ""


class Bench:
    def __init__(self, options: argparse.Namespace, inputs: Inputs) -> None:
        self.options, self.inputs = options, inputs
        self.failed = False
        self.copy_milliseconds = 0.0

    def fail(self, what: str, error: Exception) -> None:
        print(f"  {what}: FAILED: {type(error).__name__}: {error}")
        self.failed = True

    def run_peer(self, peer: Peer, repeats: int, ours: float, our_result: np.ndarray) -> None:
        """The mean difference from jitsvc's result shows whether the peer does the same work."""
        timer = time_on_gpu if peer.device == "cuda" else time_on_cpu
        try:
            theirs, result = timer(peer.prepare(self.inputs), min(repeats, peer.most_repeats))
        except ImportError as error:
            return print(f"    {peer.name:<30} not measured: {error}")
        except Exception as error:
            return self.fail(peer.name, error)
        if result.dtype == bool:
            our_result = our_result > 0
        differences = result.ravel()[::97].astype(np.float64) - our_result.ravel()[::97]
        print(
            f"    {peer.name:<30} {theirs:9.3f} ms  differs by {np.abs(differences).mean():5.2f}"
            f"  jitsvc is {theirs / ours:5.2f}x{verdict(theirs / ours, peer.target)}"
        )

    def run_workload(self, engine: Engine, name: str) -> None:
        milliseconds, result = time_workload(engine, ALL_WORKLOADS[name](self.inputs))
        line = f"  {name:<32} {milliseconds:9.3f} ms"
        if name == "copy":
            self.copy_milliseconds = milliseconds
        elif engine.device == "cpu":
            pixels = self.inputs.plate if name in PLATE_WORKLOADS else self.inputs.grey
            line += f"  {pixels.size / milliseconds / 1e3:.0f} Mpx/s"
        elif self.copy_milliseconds and name in WORKLOADS and name != "kde":
            share = self.copy_milliseconds / milliseconds
            line += f"  {share:.2f}x the copy's speed{verdict(share, 0.8 * (name == 'points'))}"
        print(line)
        for peer in PEERS:
            wanted = peer.library in self.options.peers
            if wanted and (peer.device, peer.workload) == (engine.device, name):
                self.run_peer(peer, engine.repeats, milliseconds, result)

    def run_one_core(self, engine: Engine) -> None:
        """On a quarter of the image, which is still far larger than the caches."""
        part = Inputs(self.inputs.width, self.inputs.height // 4, 0, self.inputs.folder)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            milliseconds = pool.submit(time_points_on_one_core, engine, part).result()
        rate = part.width * part.height / milliseconds / 1e3
        print(f"  {'points on one core':<45}  {rate:.0f} Mpx/s{verdict(rate, 400)}")

    def run_device(self, device: str) -> None:
        options = self.options
        title = open_gpu() if device == "cuda" else f"{len(os.sched_getaffinity(0))} CPU cores"
        if not title:
            return print("No GPU: its kernels are not measured.")
        print(f"{title}, {options.width}x{options.height}, median times")
        engine = Engine(options.build, options.plugins, device, 21 if device == "cuda" else 5)
        for name in ALL_WORKLOADS if device == "cuda" else CPU_WORKLOADS:
            try:
                if name in options.parts:
                    self.run_workload(engine, name)
                if name in options.parts and (device, name) == ("cpu", "points"):
                    self.run_one_core(engine)
            except RuntimeError as error:
                self.fail(name, error)


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(options.width, options.height, options.points, Path(folder), options.plate)
        bench = Bench(options, inputs)
        for device in options.devices:
            bench.run_device(device)
    return int(bench.failed)


if __name__ == "__main__":
    sys.exit(main())
