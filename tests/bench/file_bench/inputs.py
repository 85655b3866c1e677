"""The files that the benchmark reads: frames tiled from photographs, and flat graphics."""

import functools
import os
import shutil
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw

TILE_WIDTH, TILE_HEIGHT = 480, 270
TILES_ACROSS = 8
WIDTH, HEIGHT = TILES_ACROSS * TILE_WIDTH, TILES_ACROSS * TILE_HEIGHT
SMALL_SIDE = 256
DISTINCT_PNGS = 16  # zlib takes seconds over each, so further PNG frames are copies of these


def invented_photo(seed: int) -> np.ndarray:
    """Noise with the falling spectrum of a photograph, for when there are none."""
    rng = np.random.default_rng(seed)
    side = 512
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 1 / side
    planes = np.fft.irfft2(np.fft.rfft2(rng.normal(size=(4, side, side))) / frequency**1.5)
    colours = np.moveaxis(planes[0] + 0.4 * planes[1:], 0, -1)
    return np.clip(128 + 50 * (colours - colours.mean()) / colours.std(), 0, 255).astype(np.uint8)


@functools.cache
def load_photos(folder: Path | None) -> list[np.ndarray]:
    if folder is None:
        return [invented_photo(seed) for seed in range(TILES_ACROSS)]
    images = [Image.open(path) for path in sorted(folder.glob("*.png"))]
    large = [i for i in images if i.width >= TILE_WIDTH and i.height >= TILE_HEIGHT]
    if len(large) < TILES_ACROSS:
        raise ValueError(
            f"{folder}: has {len(large)} PNGs of at least {TILE_WIDTH}x{TILE_HEIGHT},"
            f" expected {TILES_ACROSS} or more"
        )
    return [np.asarray(image.convert("RGB")) for image in large]


def random_crop(photo: np.ndarray, width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    top = rng.integers(photo.shape[0] - height, endpoint=True)
    left = rng.integers(photo.shape[1] - width, endpoint=True)
    return photo[top : top + height, left : left + width]


def tiled_frame(photos: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """No photograph comes twice in a row of tiles, where deflate could find it again."""
    frame = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    for strip in np.split(frame, TILES_ACROSS):
        tiles = np.split(strip, TILES_ACROSS, axis=1)
        for tile, pick in zip(tiles, rng.permutation(len(photos)), strict=False):
            tile[:] = random_crop(photos[pick], TILE_WIDTH, TILE_HEIGHT, rng)
    return frame


@dataclass(frozen=True)
class FrameSet:
    """A folder of numbered inputs, each decided by its number and the photographs."""

    name: str
    suffix: str
    small: bool = False

    def paths(self, work: Path, count: int) -> list[Path]:
        return [work / self.name / f"{index:06}{self.suffix}" for index in range(count)]

    def make(self, work: Path, count: int, photos: Path | None, pool: Executor) -> list[Path]:
        """Writes those that an earlier run has not left there."""
        paths = self.paths(work, count)
        paths[0].parent.mkdir(exist_ok=True)
        distinct = DISTINCT_PNGS if self.suffix == ".png" else count
        missing = [path for path in paths[:distinct] if not path.exists()]
        write = functools.partial(self.write, photos)
        list(pool.map(write, missing, chunksize=100 if self.small else 1))
        copies = [path for path in paths[distinct:] if not path.exists()]
        list(pool.map(shutil.copyfile, [paths[int(c.stem) % distinct] for c in copies], copies))
        return paths

    def write(self, photo_folder: Path | None, path: Path) -> None:
        photos = load_photos(photo_folder)
        rng = np.random.default_rng(int(path.stem))
        if self.small:
            pixels = random_crop(photos[rng.integers(len(photos))], SMALL_SIDE, SMALL_SIDE, rng)
        else:
            pixels = tiled_frame(photos, rng)
        if self.suffix == ".png":
            Image.fromarray(pixels).save(path, compress_level=6)
        else:
            write_tiff(path, pixels)


TIFF_FRAMES = FrameSet("tiff-frames", ".tif")
PNG_FRAMES = FrameSet("png-frames", ".png")
SMALL_FRAMES = FrameSet("small-frames", ".tif", small=True)


def write_tiff(path: Path, pixels: np.ndarray) -> None:
    photometric = "rgb" if pixels.ndim == 3 else "minisblack"
    tifffile.imwrite(path, pixels, photometric=photometric, metadata=None)


def read_pixels(path: Path) -> np.ndarray:
    return tifffile.imread(path) if path.suffix == ".tif" else np.asarray(Image.open(path))


def link_into(folder: Path, paths: list[Path]) -> Path:
    """Makes a folder that holds just these files, without copying them."""
    folder.mkdir()
    for path in paths:
        os.link(path, folder / path.name)
    return folder


def draw_mask(rng: np.random.Generator) -> Image.Image:
    coarse = Image.fromarray(rng.integers(0, 256, (36, 64), np.uint8))
    smooth = coarse.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
    return smooth.point(lambda value: 255 * (value > 128))


def draw_shapes(rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(image)
    for index in range(300):
        corner = rng.integers(0, (WIDTH, HEIGHT))
        box = [*corner.tolist(), *(corner + rng.integers(20, 400, 2)).tolist()]
        shape = pen.ellipse if index % 2 else pen.rectangle
        shape(box, fill=tuple(rng.integers(0, 256, 3).tolist()), outline="black")
    return image


def draw_gradient(_: np.random.Generator) -> Image.Image:
    ramp = Image.linear_gradient("L")
    planes = [ramp, ramp.rotate(90), Image.radial_gradient("L")]
    return Image.merge("RGB", planes).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR)


def draw_screenshot(rng: np.random.Generator) -> Image.Image:
    """Two panes of text, light and dark, under a title bar."""
    image = Image.new("RGB", (WIDTH // 2, HEIGHT // 2), "steelblue")
    pen = ImageDraw.Draw(image)
    words = Path(__file__).read_text().split()
    for left, paper, inks in ((0, "white", ["black", "navy"]), (960, "black", ["lime", "silver"])):
        pen.rectangle((left + 4, 32, left + 956, image.height - 4), fill=paper)
        for top in range(40, image.height - 20, 14):
            line = " ".join(rng.choice(words, rng.integers(20)))
            pen.text((left + 12, top), line[:150], fill=inks[rng.integers(2)])
    return image


FLAT_IMAGES = {
    "mask": draw_mask,
    "shapes": draw_shapes,
    "gradient": draw_gradient,
    "screenshot": draw_screenshot,
}


def write_flat(tiff: Path, png: Path) -> None:
    """The flat image of that name, both plain and as zlib's level 6 leaves it."""
    image = FLAT_IMAGES[tiff.stem](np.random.default_rng(0))
    write_tiff(tiff, np.asarray(image))
    image.save(png, compress_level=6)
