"""A workload's frames per second: jitsvc, the floor and the peers, and then the ratios."""

from dataclasses import dataclass
from pathlib import Path

from . import peers, verify
from .bench import Bench
from .inputs import link_into
from .workloads import Workload

MOST_GB = 2
MOST_SIZE_RATIO = 1.02


@dataclass(frozen=True)
class Result:
    per_second: float
    sizes: dict[Path, int]  # of each input's output
    peak_bytes: int

    def mean_bytes(self) -> int:
        return sum(self.sizes.values()) // len(self.sizes)

    def size_ratio(self, other: "Result") -> float:
        """Over the frames that both converted."""
        both = self.sizes.keys() & other.sizes.keys()
        return sum(self.sizes[s] for s in both) / sum(other.sizes[s] for s in both)


def show(name: str, result: Result, note: str = "") -> None:
    print(
        f"  {name:<13} {result.per_second:9.1f} /s {result.mean_bytes() / 1e6:8.3f} MB each"
        f" {result.peak_bytes / 1e6:6.0f} MB peak {len(result.sizes):6} frames  {note}".rstrip()
    )


def outputs_of(workload: Workload, sources: list[Path], folder: Path) -> dict[Path, Path]:
    return {source: folder / (source.stem + workload.suffix) for source in sources}


def checked_sizes(
    bench: Bench, workload: Workload, outputs: dict[Path, Path], peer: bool
) -> dict[Path, int]:
    decoded = 1 if peer else bench.options.verify
    verify.check_outputs(workload, outputs, decoded, peer, bench.scratch, bench.pool)
    return {source: output.stat().st_size for source, output in outputs.items()}


def time_jitsvc(bench: Bench, workload: Workload, device: str, sources: list[Path]) -> Result:
    template = "{stem}" + workload.suffix
    # Only runs of a second or two feel whether the pages that they write were in use before.
    brief = device != "cpu" and workload.of_floor
    rehearsed = sources if brief else sources[: len(sources) // 16 + 1]
    with bench.output_folder() as out:
        bench.jitsvc(device, link_into(bench.new_path(), rehearsed), workload.steps, out / template)
    folder = link_into(bench.new_path(), sources)
    with bench.output_folder() as out:
        done = bench.jitsvc(device, folder, workload.steps, out / template, watched=True)
        sizes = checked_sizes(bench, workload, outputs_of(workload, sources, out), peer=False)
    result = Result(len(sources) / done.seconds, sizes, done.peak_bytes)
    show(f"jitsvc {device}", result, f"{done.seconds:.2f} s")
    if bench.options.extra:
        print(done.stdout + done.stderr, end="")
    return result


def time_floor(bench: Bench, sources: list[Path], output_bytes: int) -> float:
    """The better of two runs, without the process's exit: both make it harder to reach."""
    runs = []
    for _ in range(2):
        with bench.output_folder() as out:
            runs.append(bench.run("bench/floor", out, output_bytes, bench.options.cores, *sources))
    best = min(runs, key=lambda done: float(done.stdout))
    per_second = len(sources) / float(best.stdout)
    print(f"  {'floor':<13} {per_second:9.1f} /s ({len(sources) / best.seconds:.1f} with its exit)")
    return per_second


def time_peers(bench: Bench, workload: Workload, sources: list[Path]) -> dict[str, Result]:
    results = {}
    for name in bench.options.peers:
        peer = peers.Peer(name, workload.name, bench.options.fpnge)
        if name == "libvips-fast" and workload.suffix != ".png":
            continue
        if missing := peer.missing():
            print(f"  {name:<13} skipped: needs {missing}")
            continue
        with bench.attempt(f"{workload.name} {name}"), bench.output_folder() as out:
            wanted = outputs_of(workload, sources, out)
            shares = peers.race(peer, wanted, bench.options.cores, bench.options.peer_seconds)
            outputs = {source: path for s in shares for source, path in s.outputs.items()}
            results[name] = Result(
                sum(share.per_second for share in shares),
                checked_sizes(bench, workload, outputs, peer=True),
                sum(share.peak_bytes for share in shares),
            )
            show(name, results[name])
    return results


def score(
    bench: Bench, workload: Workload, device: str, ours: Result, others: dict[str, Result]
) -> None:
    on_gpu, title = device != "cpu", f"{workload.name}, {device}:"
    if libraries := [name for name in peers.LIBRARIES if name in others]:
        fastest = max(libraries, key=lambda name: others[name].per_second)
        least = workload.of_libraries if on_gpu else workload.cpu_of_libraries
        ratio = ours.per_second / others[fastest].per_second
        bench.score(f"{title} speed / fastest library's ({fastest})", ratio, least)
    if "tuned" in others:
        ratio = ours.per_second / others["tuned"].per_second
        bench.score(f"{title} speed / tuned script's", ratio, workload.of_tuned if on_gpu else 0)
    if workload.suffix == ".png" and on_gpu and others:
        ratio, smallest = max((ours.size_ratio(other), name) for name, other in others.items())
        most = MOST_SIZE_RATIO if workload.of_tuned else 0
        bench.score(f"{title} size / smallest peer's ({smallest})", ratio, most=most)
    if workload.suffix == ".png" and not on_gpu and "opencv" in others:
        most = 1 if workload.cpu_of_libraries else 0
        bench.score(f"{title} size / opencv's", ours.size_ratio(others["opencv"]), most=most)
    bench.score(f"{title} peak memory, GB", ours.peak_bytes / 1e9, most=MOST_GB)


def measure(bench: Bench, workload: Workload) -> None:
    sources = bench.inputs(workload.frames)
    devices = bench.options.devices
    if bench.options.cpu_only_for_targets and not workload.cpu_of_libraries:
        devices = [device for device in devices if device != "cpu"]
    ours = {}
    for device in devices:
        with bench.attempt(f"{workload.name} {device}"):
            few = device == "cpu" and not workload.frames.small
            some = sources[: bench.options.cpu_frames] if few else sources
            ours[device] = time_jitsvc(bench, workload, device, some)
            if device != "cpu" and workload.of_floor and bench.options.floor:
                floor = time_floor(bench, sources, ours[device].mean_bytes())
                ratio = ours[device].per_second / floor
                bench.score(f"{workload.name}, {device}: speed / floor", ratio, workload.of_floor)
    others = time_peers(bench, workload, sources)
    for device, result in ours.items():
        score(bench, workload, device, result, others)
