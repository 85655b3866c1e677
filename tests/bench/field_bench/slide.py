"""One huge image through `blur` and `resize` into a JPEG pyramid, beside libvips, and a small crop
out of it."""

import io
import math
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from file_bench import process
from file_bench.bench import Bench
from PIL import Image

from . import inputs, peers
from .batches import run
from .jobs import BLUR, QUALITY, blurred, require_close

PYRAMID = (
    f"{BLUR} -s resize:scale=0.5 --memory 1G --set output.compression=jpeg"
    f" --set output.overviews=auto --quality {QUALITY}"
)
CORNER = 240  # of the output: it depends on the first tile alone
CROP_SIDE = 256
# Mean errors in levels. JPEG accounts for about 2. libvips by default blurs with weights that are
# rounded to integers, which makes its result about one level too bright.
JPEG_ERROR = 2.5
LIBVIPS_ERRORS = {"integer": 4, "float": JPEG_ERROR}


def decoded(tile: bytes) -> np.ndarray:
    return np.asarray(Image.open(io.BytesIO(tile)))


def check(bench: Bench, output: Path, first_tile: bytes, mean_error: float) -> None:
    smooth = blurred(decoded(first_tile)).round().astype(np.uint8)
    want = Image.fromarray(smooth).resize((inputs.SLIDE_TILE // 2,) * 2, Image.Resampling.LANCZOS)
    corner = output.with_suffix(".npy")
    run(bench, "cpu", output, f"-s crop:width={CORNER}:height={CORNER}", corner)
    require_close(output, np.load(corner), np.asarray(want)[:CORNER, :CORNER], mean_error)


def libvips(source: Path, output: Path, cores: int, precision: str) -> float:
    os.environ["VIPS_CONCURRENCY"] = str(cores)
    import pyvips

    pyvips.cache_set_max(0)
    start = time.perf_counter()
    smooth = pyvips.Image.new_from_file(str(source)).gaussblur(
        2, min_ampl=0.01, precision=precision
    )
    tiles = {"tile": True, "tile_width": 512, "tile_height": 512, "pyramid": True, "bigtiff": True}
    smooth.resize(0.5).tiffsave(str(output), compression="jpeg", Q=QUALITY, **tiles)
    return time.perf_counter() - start


def time_libvips(bench: Bench, source: Path, first_tile: bytes, precision: str) -> float:
    with bench.output_folder() as out:
        output, cores = out / "pyramid.tif", bench.options.cores
        seconds = bench.pool.submit(libvips, source, output, cores, precision).result()
        check(bench, output, first_tile, LIBVIPS_ERRORS[precision])
    print(f"  {source.stem} a side, libvips with its {precision} blur: {seconds:.2f} s")
    return seconds


def time_jitsvc(bench: Bench, device: str, source: Path, first_tile: bytes) -> process.Finished:
    with bench.output_folder() as out:
        done = run(bench, device, source, PYRAMID, out / "pyramid.tif")
        check(bench, out / "pyramid.tif", first_tile, JPEG_ERROR)
    megabytes = done.peak_bytes / 1e6
    print(f"  {source.stem} a side, jitsvc {device}: {done.seconds:.2f} s, {megabytes:.0f} MB")
    return done


def gpu_bytes_in_use() -> np.ndarray:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return np.array(subprocess.check_output(query, text=True).split(), float) * 2**20


def gpu_peak_bytes(bench: Bench, device: str, source: Path) -> float:
    """The most that any GPU's use rises by, with the driver's share. Asking may slow the run, so
    this one is not timed."""
    before, most = gpu_bytes_in_use(), 0.0
    with bench.output_folder() as out, ThreadPoolExecutor(1) as own:
        running = own.submit(run, bench, device, source, PYRAMID, out / "pyramid.tif")
        while not running.done():
            most = max(most, (gpu_bytes_in_use() - before).max())
        running.result()
    return most


def score_memory(bench: Bench, what: str, whole: float, tenth: float, most_gb: float) -> None:
    bench.score(f"{what} memory, GB", whole / 1e9, most=most_gb)
    bench.score(f"{what} memory / a tenth's", whole / tenth if tenth else math.nan)


def too_slow(bench: Bench, name: str, tenth_seconds: float) -> bool:
    if slow := 10 * tenth_seconds > bench.options.limit:
        print(f"  {name}: the whole is skipped, since it would pass --limit")
    return slow


def time_device(
    bench: Bench, device: str, whole: Path, tenth: Path, first_tile: bytes
) -> list[float]:
    """Returns the seconds for the tenth, and then for the whole unless that is too slow."""
    time_jitsvc(bench, device, tenth, first_tile)  # which compiles
    small = time_jitsvc(bench, device, tenth, first_tile)
    if too_slow(bench, f"jitsvc {device}", small.seconds):
        return [small.seconds]
    large = time_jitsvc(bench, device, whole, first_tile)
    score_memory(bench, f"slide, {device}: host", large.peak_bytes, small.peak_bytes, 1)
    if device != "cpu" and shutil.which("nvidia-smi"):
        peaks = [gpu_peak_bytes(bench, device, source) for source in (whole, tenth)]
        score_memory(bench, f"slide, {device}: GPU", peaks[0], peaks[1], 2)
    return [small.seconds, large.seconds]


def time_peer(bench: Bench, whole: Path, tenth: Path, first_tile: bytes) -> list[float]:
    """The same for libvips, with the faster of its two kinds of blur."""
    seconds, kind = min((time_libvips(bench, tenth, first_tile, k), k) for k in LIBVIPS_ERRORS)
    if too_slow(bench, "libvips", seconds):
        return [seconds]
    return [seconds, time_libvips(bench, whole, first_tile, kind)]


def time_crop(bench: Bench, source: Path, tiles: list[bytes]) -> None:
    """At the corner of four tiles in the middle."""
    side, tile = int(source.stem), inputs.SLIDE_TILE
    middle = max(side // 2 // tile, 1)
    rows = [
        [decoded(inputs.slide_tile_at(tiles, side, x, y)) for x in (middle - 1, middle)]
        for y in (middle - 1, middle)
    ]
    kept = slice(tile - CROP_SIDE // 2, tile + CROP_SIDE // 2)
    at = middle * tile - CROP_SIDE // 2
    step = f"-s crop:left={at}:top={at}:width={CROP_SIDE}:height={CROP_SIDE}"
    with bench.output_folder() as out:
        for _ in range(2):  # the first compiles
            seconds = run(bench, "cpu", source, step, out / "crop.png").seconds
        want = np.vstack([np.hstack(row) for row in rows])[kept, kept]
        require_close(out / "crop.png", np.asarray(Image.open(out / "crop.png")), want, 0.5)
    bench.score(f"slide, cpu: a crop out of {side} a side, s", seconds, most=0.5)


def measure(bench: Bench) -> None:
    """Speeds are compared on the largest image that both have run."""
    options, tiles = bench.options, inputs.slide_tiles(bench.options.photos)
    with bench.output_folder() as folder:
        # The sides are even, since check() expects exactly half.
        sides = (2 * round(options.side / d / 2) for d in (1, math.sqrt(10)))
        whole, tenth = (folder / f"{side}.tif" for side in sides)
        for source in whole, tenth:
            inputs.write_slide(source, int(source.stem), tiles)
        time_crop(bench, whole, tiles)
        seconds = {d: time_device(bench, d, whole, tenth, tiles[0]) for d in options.devices}
        if "libvips" not in options.peers or not peers.TOOLS["libvips"].installed():
            print("  libvips       skipped")
            return
        theirs = time_peer(bench, whole, tenth, tiles[0])
        for device, ours in seconds.items():
            last, least = min(len(ours), len(theirs)) - 1, 1 if device == "cpu" else 10
            bench.score(f"slide, {device}: speed / libvips's", theirs[last] / ours[last], least)
