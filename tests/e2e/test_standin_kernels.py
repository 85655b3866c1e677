"""A small case for every GPU kernel, run through the stand-in driver.

Each case names the kernels that it is for, and fails unless the driver launched them. The last
tests fail when the sources have a kernel that no case names."""

import configparser
import re
import sys
from pathlib import Path

import filter_references
import numpy as np
import object_checks
import object_references
import pytest
import test_band_services as banded
import test_combining_services as combining
import test_counted_outputs as counted
import test_filter_gaps as gaps
import test_filter_services as filters
import test_fourier_services as fourier
import test_geometry_services as geometry
import test_histogram_and_kde as counting
import test_local_services as local
import test_measuring_services as measuring
import test_morphology as morphology
import test_photographs as photographs
import test_pyramids as pyramids
import test_volume_filters as volumes
import test_zarr as stores
import tifffile
from harness import ROOT, Cli, assert_close, noise
from PIL import Image
from scipy.ndimage import binary_fill_holes, maximum_filter
from test_device_codecs import DEVICE, check_tiff_decoding, codec_use, photo
from workbench import apply_steps, as_rgba, as_stored, assert_matches, with_colours

pytestmark = pytest.mark.nvrtc

# The runtime's kernels are generated around these functions.
STAGE_BODY = r"run_\w+|elements::run|jitsvc_restore"
COVERED = set()


class StandIn(Cli):
    """jitsvc on the stand-in's first GPU. `launched` collects the kernels that it ran."""

    under = (sys.executable, ROOT / "tests/standin/standin.py")

    def __init__(self, folder):
        super().__init__(folder, "cuda:0")
        self.launched = set()
        self.runs = 0

    def run(self, *args, env=None, keep=True, **options):
        self.runs += 1
        log, kept = self.dir / f"driver-{self.runs}.log", self.dir / f"kept-{self.runs}"
        done = super().run(
            *args,
            *(["--keep", kept] if keep else []),
            env={"STANDIN_LOG": log} | (env or {}),
            under=self.under,
            **options,
        )
        events = {line.split()[0] for line in log.read_text().splitlines()}
        assert "misuse" not in events, done.stderr
        self.launched |= events
        for unit in kept.glob("*/unit.cu"):
            self.launched |= {function for name, function in kernels_in(unit) if name in events}
        return done


class QuickStandIn(StandIn):
    """The same with quick compiles. --keep would prevent those, and so would a cached full one."""

    def run(self, *args, env=None, **options):
        env = {"JITSVC_COMPILE": "quick", "JITSVC_CACHE_DIR": self.dir / "cache"} | (env or {})
        return super().run(*args, env=env, keep=False, **options)


def kernels_in(unit: Path):
    """Pairs each generated kernel's name with its "PLUGIN.FUNCTION", and with its stage's body."""
    text = unit.read_text()
    for tag, function in re.findall(r"^struct jitsvc_(\w+)_call .*?plugin::(\w+)", text, re.M):
        yield f"jitsvc_kernel_{tag}", f"{unit.parent.name}.{function}"
    for name, body in re.findall(r"void (\w+)_body\([^)]*\) \{([^}]*)", text):
        yield from ((name, function) for function in re.findall(STAGE_BODY, body))


def plugin_kernels(manifest: Path):
    ini = configparser.ConfigParser(interpolation=None)
    ini.read(manifest, encoding="utf-8")
    for title, keys in ini.items():
        if title.startswith("pass ") and "fft" not in keys and keys.get("backends") != "cpu":
            yield f"{manifest.stem}.{keys.get('kernel', title.split()[1]).partition('<')[0]}"


def with_headers(source: Path):
    text = source.read_text()
    headers = [source.parent / name for name in re.findall(r'#include "(.+)"', text)]
    return text + "".join(with_headers(header) for header in headers if header.exists())


def plugins_that_name(pattern):
    sources = ROOT.glob("plugins/*/*.cu")
    return {source.stem for source in sources if re.search(pattern, with_headers(source))}


QUICK_PLUGINS = plugins_that_name("JITSVC_QUICK")


def covers(kernels):
    """The case runs a second time if a quick compile gives one of its plugins other code."""
    COVERED.update(kernels.split())
    cases = [pytest.param((StandIn, kernels), id="")]
    if QUICK_PLUGINS & {kernel.partition(".")[0] for kernel in kernels.split()}:
        cases.append(pytest.param((QuickStandIn, ""), id="quick"))
    return pytest.mark.parametrize("gpu", cases, indirect=True)


@pytest.fixture
def gpu(request, tmp_path):
    kind, kernels = request.param
    cli = kind(tmp_path)
    yield cli
    assert set(kernels.split()) - cli.launched == set(), "these were never launched"


@covers("blur.jitsvc_gaussian_weights blur.blur")
def test_blur_of_bytes(gpu):
    """Rows at odd addresses, aligned rows, and a radius that takes several chunks of columns."""
    images = filters.images_of(3, np.uint8, [(1, 1), (9, 141), (72, 16)])
    filters.check(gpu, images, ["blur", "blur sigma=20"])


@pytest.mark.skipif("fma" not in Path("/proc/cpuinfo").read_text().split(), reason="needs FMA")
@covers("blur.jitsvc_gaussian_weights blur.blur")
def test_blur_has_the_same_bits_as_on_the_cpu(gpu):
    """Or a threshold after it would find other objects."""
    gpu.save("in.npy", noise(37, 141, 1, np.uint16))
    for sigma in (2, 7.3):
        for cli, name in [(gpu, "gpu.npy"), (Cli(gpu.dir, "cpu"), "cpu.npy")]:
            cli.run("in.npy", "-s", f"blur:sigma={sigma}", "--type", "f32", "-o", name)
        assert (gpu.load("gpu.npy") == gpu.load("cpu.npy")).all()


@covers("unsharp.jitsvc_gaussian_weights unsharp.unsharp")
def test_unsharp_of_floats_with_alpha(gpu):
    filters.check(gpu, filters.images_of(2, np.float32, [(19, 37)]), ["unsharp amount=0.7"])


@covers("resize.weigh resize.resample resize.choose resize.pick")
def test_resize(gpu):
    steps = ["resize scale=0.4", "resize scale=1.3", "resize scale=0.7 filter=nearest"]
    filters.check(gpu, filters.images_of(1, np.uint16, [(21, 271)]), steps)


@covers("convolve.convolve sobel.sobel bilateral.bilateral")
def test_weighted_windows(gpu):
    """The second convolution reaches too far for shared memory."""
    steps = [
        f"convolve kernel={filters.numbers(9)}",
        f"convolve kernel={filters.numbers(301)} width=1",
        "sobel gain=0.25",
        "bilateral sigma=0.7 range=0.3",
    ]
    filters.check(gpu, filters.images_of(1, np.uint16, [(19, 37)]), steps)


@covers(
    "median.median median.median_packed median.median_ranked "
    "erode.jitsvc_first_in_square erode.jitsvc_first_in_row erode.jitsvc_first_in_column "
    "dilate.jitsvc_first_in_square dilate.jitsvc_first_in_row dilate.jitsvc_first_in_column"
)
def test_ranked_windows(gpu):
    steps = ["median", "median radius=2", "median radius=4"]
    steps += [f"{name} radius={radius}" for name in ("erode", "dilate") for radius in (1, 4)]
    filters.check(gpu, filters.images_of(1, np.uint8, [(19, 37), (18, 16)]), steps, tolerance=0)


@covers("open.take_stage close.take_stage tophat.take_stage")
def test_morphology(gpu):
    steps = ["open radius=1", "close radius=2 shape=disk", "tophat radius=17 shape=disk"]
    morphology.check_planes(gpu, steps, [(19, 23)])


@covers(
    "local_threshold.weigh local_threshold.above_mean "
    "clahe.find_range clahe.count_bins clahe.make_maps clahe.blend_maps clahe.stretch_levels"
)
def test_local_services(gpu):
    images = {"image": local.scene(23, 70, 1, np.float32)}
    local.check(gpu, images, ["local_threshold block_size=5", "clahe kernel_size=20"])


@covers(
    "local_threshold.jitsvc_make_pairs local_threshold.jitsvc_blur_planes "
    "local_threshold.above_valid_mean local_threshold.above_median"
)
def test_local_levels_of_valid_samples(gpu):
    local.check_levels_of_valid(gpu)


@covers("median.median_packed")
def test_the_packed_median_of_visible_colour(gpu):
    gaps.check_ranks_of_visible(gpu, 2, np.uint8, ["median"])


@covers(
    "blur.jitsvc_make_pairs blur.jitsvc_blur_planes blur.renormalise "
    "unsharp.jitsvc_make_pairs unsharp.jitsvc_blur_planes unsharp.unsharp_valid "
    "resize.make_pairs resize.resample_pairs resize.renormalise"
)
def test_means_of_valid_samples(gpu):
    gaps.check_no_data(gpu, 1, ["blur", "unsharp", "resize scale=0.5"])


@covers("blur.weigh_depth blur.blur_depth erode.jitsvc_first_in_box dilate.jitsvc_first_in_box")
def test_volumes(gpu):
    steps = ["blur sigma_z=1", "erode radius_z=1", "dilate radius_z=8"]
    volumes.check(gpu, {"stack": volumes.volume(9, 3, 37, 1, np.float32)}, steps)


@covers("bands.bands flatten.flatten")
def test_bands_and_flatten(gpu):
    image = noise(9, 141, 4)
    assert_close(gpu.apply(image, banded.INDEX), banded.index_of(image))
    assert_close(gpu.apply(image, "flatten"), banded.flattened(image, 1))


@covers("rotate.turn")
def test_rotate(gpu):
    image = noise(19, 37)
    want = geometry.rotated(as_rgba(image), 33, (0, 0, 0, 1))
    assert_close(gpu.apply(image, "rotate:angle=33"), as_stored(want, image))


@covers("flatfield.sum_gains flatfield.average_gains flatfield.correct")
def test_flatfield(gpu):
    image, flat = noise(70, 259, 1, np.uint16), 0.5 + noise(70, 259, 1, np.float32, seed=1) / 2
    got = gpu.apply(image, f"flatfield:flat={gpu.save('flat.npy', flat)}")
    pixels = as_rgba(image)
    want = with_colours(pixels, combining.flatfield(pixels[..., :3], as_rgba(flat)[..., :3], 0))
    assert_close(got, as_stored(want, image))


@covers("lowpass.split lowpass.attenuate lowpass.join")
def test_lowpass(gpu):
    image = noise(13, 21, 1, np.float32)
    want = fourier.lowpass(image[..., None], lambda f: 1 / (1 + (f / 0.1) ** 4), 2)
    assert_close(gpu.apply(image, "lowpass:pad=2"), want[..., 0].astype(np.float32))


@covers("histogram.count_bytes histogram.count_samples")
def test_histogram(gpu):
    image = noise(101, 223)
    steps = ["histogram", "histogram bins=16 channel=green", "histogram bins=5000 channel=red"]
    for step, _, got in apply_steps(gpu, {"image": image}, steps):
        want = counting.counts_of(image, **filter_references.settings_of(step))
        assert np.array_equal(got, want), step


def two_blocks():
    return {"image": noise(70, 259, 1, np.float32)}


@covers("stats.summarise stats.conclude")
def test_stats(gpu):
    measuring.check(gpu, "stats", two_blocks(), [""])


@covers("percentile.count_digits percentile.conclude")
def test_percentile(gpu):
    measuring.check(gpu, "percentile", two_blocks(), [""])


@covers("otsu.find_range otsu.count_samples otsu.add_copies otsu.choose")
def test_otsu(gpu):
    """The second step has too many bins for shared memory."""
    measuring.check(gpu, "otsu", two_blocks(), ["", "bins=20000"])


@covers("kde.kde_cuda")
def test_kde(gpu):
    """Each number of dimensions up to four has code of its own."""
    for nd in range(1, 6):
        y, x = counting.points(35, nd), counting.points(70, nd)
        gpu.save("y.npy", y)
        gpu.run("y.npy", "-s", f"kde:x={gpu.save('x.npy', x)}", "-o", "z.npy", keep=nd == 1)
        assert_close(gpu.load("z.npy"), counting.density(y, x).astype(np.float32), 1e-4)


def kernels_of(*services):
    return " ".join(
        kernel
        for name in services
        for kernel in plugin_kernels(ROOT / f"plugins/objects/{name}.ini")
    )


@covers(kernels_of("label", "fill_holes", "filter_objects"))
def test_components(gpu):
    masks = {"blobs": object_references.smooth_noise((19, 70), 1) > 0}
    object_checks.check_masks(gpu, masks, ["label", "fill_holes", "filter_objects"])
    mask = object_references.smooth_noise((70, 150), 1) > -0.1
    gpu.save("mask.npy", np.uint8(255) * mask)
    gpu.run("mask.npy", "-s", "fill_holes", "--memory", "40K", "-o", "filled.npy")
    assert np.array_equal(gpu.load("filled.npy").squeeze() > 0, binary_fill_holes(mask))


def check_distances(gpu, service):
    """A volume has all the kernels that a plane has. One has lines that are too long to search."""
    long = np.ones((52, 2, 2), bool)
    long[0, 0, 0] = False
    masks = {"long": long, "blobs": object_references.smooth_noise((3, 9, 37), 1) > 0}
    object_checks.check_masks(gpu, masks, [service])


@covers(kernels_of("distance"))
def test_distance(gpu):
    check_distances(gpu, "distance")


@covers(kernels_of("split_objects"))
def test_split_objects(gpu):
    check_distances(gpu, "split_objects")


@covers(kernels_of("peaks", "watershed"))
def test_heights(gpu):
    images, masks = object_checks.terrains((9, 35))
    object_checks.check_heights(gpu, {"terraces": images["terraces"]}, masks)


@covers(kernels_of("regions"))
def test_regions(gpu):
    labels = np.int32(object_references.smooth_noise((40, 37), 2) * 40)
    object_checks.check_regions(gpu, {"labels": labels})


@covers(kernels_of("outlines"))
def test_outlines(gpu):
    object_checks.check_outlines(gpu, ["outer"])


@covers("run_flat_pixels")
def test_a_pixel_stage(gpu):
    """Whole pieces go through shared memory, and the rest one by one."""
    image = noise(37, 271)
    want = 0.8 * (1 - image.mean(axis=2) / 255)
    got = gpu.apply(image, "invert", "dim:factor=0.8", "grey")
    assert_close(got, np.rint(255 * want).astype(np.uint8))


@covers("run_samples")
def test_a_sample_stage(gpu):
    image = noise(11, 141, 3, np.uint16)
    assert_matches(gpu.apply(image, "flip", "invert"), ~np.fliplr(image), "flip", tolerance=0)


@covers("elements::run")
def test_a_conversion_and_a_transform(gpu):
    array = np.random.default_rng(0).integers(-999, 999, 4100, np.int16)
    assert_close(gpu.apply(array, "ifft"), np.fft.ifft(array).astype(np.complex64), 1e-3)


@covers(
    "jitsvc_copy_samples jitsvc_to_floats jitsvc_convert_samples "
    "jitsvc_number_pixels jitsvc_list_keys jitsvc_rank_samples jitsvc_look_up_samples "
    "jitsvc_add_extreme jitsvc_add_values jitsvc_finish_values"
)
def test_the_runtimes_own_kernels(gpu):
    """Two blocks of wide bands, whose values f32 cannot tell apart."""
    image = 2**30 + noise(23, 47, 2).astype(np.int32)
    tifffile.imwrite(gpu.dir / "in.tif", image, planarconfig="contig", extrasamples=[0])
    steps = {
        "moved": "flip",
        "ranked": "dilate",
        "joined": f"join\naxis = c\nother = {gpu.save('ones.npy', np.ones((23, 47), np.float32))}",
        "most": "project\naxis = c\nop = max",
        "total": "project\naxis = c\nop = sum",
    }
    parts = [f"[step {name}]\nin = @input\nservice = {step}" for name, step in steps.items()]
    parts += [f"[output {name}]\nin = @{name}\nfile = {name}.npy" for name in steps]
    gpu.write("p.ini", "\n".join([*parts, "[output u32]\nin = @input\nfile = u32.npy\ntype = u32"]))
    gpu.run("p.ini", "in.tif", keep=False)
    assert_close(gpu.load("moved.npy"), image[:, ::-1], 0)
    assert_close(gpu.load("ranked.npy"), maximum_filter(image, (3, 3, 1), mode="nearest"), 0)
    assert_close(gpu.load("joined.npy"), np.dstack([image, np.ones((23, 47))]).astype("f4"), 0)
    assert_close(gpu.load("most.npy"), image.max(axis=2), 0)
    assert_close(gpu.load("total.npy"), image.sum(axis=2).astype(np.float32), 0)
    assert_close(gpu.load("u32.npy"), image.astype(np.uint32), 0)


@covers("jitsvc_restore")
def test_variables_are_restored_for_each_input(gpu):
    gpu.plugin(
        "count",
        """
        [plugin]
        kind = kernel
        [input src]
        type = i32
        [output dst]
        type = i32
        [pass count]
        block = 1
        grid = 1
        args = src, dst
        """,
        """
        __device__ int total = 100;
        __global__ void count(const int *src, int *dst) { *dst = total += *src; }
        """,
    )
    for number in (1, 2):
        gpu.save(f"in/{number}.npy", np.int32([number]))
    gpu.run("in", "-j1", "-p", "p", "-s", "count", "-o", "out/")
    assert [gpu.load(f"out/{number}.npy").tolist() for number in (1, 2)] == [[101], [102]]


@covers(
    "jitsvc_deflate jitsvc_search jitsvc_frame jitsvc_find jitsvc_inflate jitsvc_resolve "
    "jitsvc_unfilter jitsvc_place jitsvc_lzw_scan jitsvc_lzw_expand"
)
def test_codecs(gpu):
    """One test, since two would each compile the codecs."""

    def convert(*args, env):
        return codec_use(gpu.run(*args, "--profile", env=env, keep=False))

    rng = np.random.default_rng(0)
    pictures = {"rgb8": photo(rng)[:70, :161], "grey16": photo(rng)[:35, :41, 0] * np.uint16(251)}
    (gpu.dir / "in").mkdir()
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(gpu.dir / f"in/{name}.png")
    gpu.write(
        "both.ini",
        """
        [output png]
        file = out/{stem}.png
        [output tiff]
        file = out/{stem}.tif
        compression = deflate
        """,
    )
    assert convert("both.ini", "in", env=DEVICE) == {"decoded": (2, 0), "encoded": (4, 0)}
    for name, pixels in pictures.items():
        assert np.array_equal(Image.open(gpu.dir / f"out/{name}.png"), pixels), name
        assert np.array_equal(tifffile.imread(gpu.dir / f"out/{name}.tif"), pixels), name

    # Now that the kernels are cached, a page that is large enough gets them without asking.
    large = np.vstack([photo(rng), photo(rng)[:100]])
    Image.fromarray(large).save(gpu.dir / "large.png")
    used = convert("large.png", "-o", "copy.png", env={"JITSVC_CODEC": "auto"})
    assert used == {"decoded": (1, 0), "encoded": (1, 0)}
    assert np.array_equal(Image.open(gpu.dir / "copy.png"), large)

    check_tiff_decoding(gpu, keep=False)


@covers(
    "jitsvc_jpeg_settle jitsvc_jpeg_index jitsvc_jpeg_carry jitsvc_jpeg_transform "
    "jitsvc_jpeg_colour jitsvc_jpeg_encode"
)
def test_jpeg(gpu):
    """Sound or damaged, each file must meet the same fate as on the host, byte for byte."""
    rng = np.random.default_rng(0)
    picture = Image.fromarray(photo(rng)[:70, :91])
    exif = Image.Exif()
    exif[0x0112], exif[0x8298] = 6, "Public domain"
    folder = gpu.dir / "in"
    folder.mkdir()
    Image.fromarray(noise(150, 200)).save(folder / "spans.jpg", quality=99, subsampling="4:2:2")
    picture.save(folder / "turned.jpg", exif=exif, icc_profile=b"\0" * 16 + b"RGB " + b"\0" * 200)
    picture.save(folder / "full.jpg", subsampling="4:4:4", optimize=True)
    picture.convert("L").save(folder / "grey.jpg")
    picture.save(folder / "strips.tif", compression="jpeg")
    sound = sorted(folder.iterdir())
    for seed in range(30):
        data = bytearray((folder / ("full.jpg", "grey.jpg", "turned.jpg")[seed % 3]).read_bytes())
        at = rng.integers(data.index(b"\xff\xc4"), len(data))
        count = 1 if seed % 2 else 40
        data[at : at + count] = rng.integers(0, 255, count, np.uint8).tobytes()
        (folder / f"damaged{seed}.jpg").write_bytes(data)
    gpu.write(
        "both.ini",
        """
        [output pixels]
        file = out/{stem}.npy
        [output again]
        file = out/{stem}.jpg
        quality = 85
        """,
    )

    def outputs(name):
        out = (gpu.dir / "out").rename(gpu.dir / name)
        return {path.name: path.read_bytes() for path in out.glob("[!.]*")}

    used = codec_use(gpu.run("both.ini", "in", "--profile", env=DEVICE, keep=False, status=1))
    got = outputs("device")
    Cli(gpu.dir, "cpu").run("both.ini", "in", status=1)
    assert got == outputs("host")
    assert len(sound) < used["decoded"][0] < len(sound) + 25
    assert used["encoded"] == (len(got) // 2, 0)
    assert {f"{path.stem}.jpg" for path in sound} <= set(got)


@covers("")
def test_repeats_that_end_on_a_flag(gpu):
    counted.test_a_repeat_ends_at_exactly_the_iteration_that_its_flag_says(gpu)


@covers("jitsvc_halve jitsvc_cut_tiles jitsvc_jpeg_encode jitsvc_search")
def test_pyramids(gpu):
    pyramids.check_each_level_follows_the_last(gpu, env=pyramids.HOST, keep=False)
    pyramids.check_tiles_from_the_device(gpu, keep=False)


@covers("jitsvc_cut_tiles jitsvc_search jitsvc_frame")
def test_zarr_chunks(gpu):
    stores.check_chunks_from_the_device(gpu, {"rgb": noise(128, 256)}, keep=False)


@covers("jitsvc_map_colours_to_srgb")
def test_colour(gpu):
    photographs.check_conversions(gpu)


def test_every_kernel_has_a_case():
    kernels = {name for path in ROOT.glob("plugins/*/*.ini") for name in plugin_kernels(path)}
    kernels.update(re.findall(STAGE_BODY, (ROOT / "include/jitsvc/stages.cuh").read_text()))
    kernels.update(["elements::run", "jitsvc_restore"])
    for source in ROOT.glob("runtime/**/*.cu"):
        kernels.update(re.findall(r"^JITSVC_KERNEL\((\w+)", source.read_text(), re.M))
    # Only the C API has strides; test_standin.py runs test_api_buffers and test_api_jobs.
    elsewhere = {"run_pixels", "jitsvc_copy_strided"}
    elsewhere.add("jitsvc_clear_ranges")  # in test_batch_convoys.py
    assert kernels == COVERED | elsewhere


def test_every_plugin_with_code_for_one_back_end_has_a_case():
    """Pixel and sample services have no kernel of their own, so the test above passes them by."""
    differing = plugins_that_name("JITSVC_CUDA|JITSVC_CPU|__CUDA_ARCH__")
    assert "blur" in differing
    assert differing - {kernel.partition(".")[0] for kernel in COVERED} == set()
