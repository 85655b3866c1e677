"""Files and their bytes, through the device's codecs."""

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _library as lib
from ._array import Array, Form, Image, form_of_picture, has_lone_channel
from ._frameworks import common_gpu, fill, find, framework_of, gpu_of, layout_of, type_code
from ._job import Recipe, Request, Runner
from ._library import Error, Handle, PathLike, c
from ._runtime import CPU, SHIPPED, check_device

Source = PathLike | bytes | bytearray | memoryview
_FRACTIONS = {"uint8", "uint16"}  # the types whose samples are fractions of full scale


def files_of(sources: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The structs, and what must be kept while they are in use."""
    files, kept = (lib.File * len(sources))(), []
    for file, source in zip(files, sources, strict=True):
        file.size = ctypes.sizeof(file)
        if not isinstance(source, bytes | bytearray | memoryview):
            file.path = lib.text(source)
            continue
        content = ctypes.c_char_p(whole := bytes(source))
        kept.append(content)
        file.data, file.bytes = ctypes.cast(content, ctypes.c_void_p), len(whole)
    return files, kept


def empty_buffers(count: int, memory: int) -> Any:
    return (lib.Buffer * count).from_buffer_copy(bytes(lib.Buffer(memory=memory)) * count)


def _read_options(keys: dict[str, Any], max_pixels: int) -> Any:
    spelt = [f"{key}={value}" for key, value in keys.items() if value is not None]
    most = lib.whole("max_pixels", max_pixels, most=2**63)
    return ctypes.byref(lib.ReadOptions(keys=lib.texts(spelt or None), max_pixels=most))


def read(
    source: Source | Sequence[Source], *, device: Any = "cpu", max_pixels: int = 0, **keys: Any
) -> Any:
    """Decodes a file or its bytes, with all its planes; or a list of them at once, into a list.

    It gives a NumPy array, or on a GPU an `Array`. `keys` are those of a pipeline's [input], such
    as page=2, level=1 or nodata="none". An array has no colour profile, so colours that are not
    sRGB give a warning, unless `colour` is "srgb", which converts them, or "keep".
    """
    sources = list(source) if isinstance(source, list | tuple) else [source]
    runtime = SHIPPED.runtime(check_device(device))
    files, _kept = files_of(sources)
    outputs = empty_buffers(len(files), lib.HOST if runtime.gpu == CPU else lib.DEVICE)
    options = _read_options(keys, max_pixels)
    try:
        lib.call(c.jitsvc_files_read, runtime, files, ctypes.c_size_t(len(files)), options, outputs)
    finally:
        for b in outputs:
            b.rank -= has_lone_channel(b)
        arrays = [Array(b, runtime) for b in outputs if b.data]
    results = [array.numpy() if runtime.gpu == CPU else array for array in arrays]
    return results if isinstance(source, list | tuple) else results[0]


class Info(NamedTuple):
    """What `jitsvc info FILE` says. `shape` and `dtype` are those that `read` gives."""

    format: str
    axes: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stored_dtype: np.dtype[Any]
    pages: int
    levels: int
    channel_names: tuple[str, ...]
    nodata: float | None
    spacing: dict[str, tuple[float, str]]  # along x, y, z and t, with the unit, where stated
    has_profile: bool
    has_palette: bool
    georeferenced: bool


def probe(source: Source, **keys: Any) -> Info:
    """Describes a file or its bytes without decoding."""
    files, _kept = files_of([source])
    held = Handle(c.jitsvc_file_probe, c.jitsvc_file_info_free, files, _read_options(keys, 0))
    info = held.read_as(lib.FileInfo)
    b = info.content.contents
    form = Form.of(b)
    rank = b.rank - (form.axes == "yxc" and b.shape[2] == 1 and bool(b.pixels))
    scale = zip("xyzt", info.spacing, info.units, strict=True)
    return Info(
        info.format.decode(),
        form.axes[:rank],
        tuple(b.shape[:rank]),
        np.dtype(lib.TYPES[b.type]),
        np.dtype(lib.TYPES[info.stored_type]),
        info.page_count,
        info.level_count,
        form.channel_names,
        form.no_data_value if form.no_data == 1 else None,
        {axis: (size, os.fsdecode(unit)) for axis, size, unit in scale if size},
        bool(info.has_profile),
        bool(info.has_palette),
        bool(info.georeferenced),
    )


class _Images:
    """Arrays on their way into files of one format."""

    def __init__(self, arrays: Sequence[Any], as_pictures: bool) -> None:
        framework = framework_of(arrays[0])
        gpu = gpu_of(layout_of(arrays[0]))
        self.stream = 0 if gpu == CPU else framework.stream(gpu)
        self.found = [find(x, framework, self.stream) for x in arrays]
        gpu = common_gpu([layout for _, layout, _ in self.found])
        self.runtime = SHIPPED.runtime("cpu" if gpu == CPU else "cuda", gpu)
        self.buffers = (lib.Buffer * len(arrays))()
        for b, (address, layout, kept) in zip(self.buffers, self.found, strict=True):
            form = layout[5] or Form()
            fill(b, layout, form_of_picture(layout[2]) if as_pictures and form == Form() else form)
            b.data = address
            b.owner = kept._buffer.owner if isinstance(kept, Array) else None


@functools.cache
def _runner(on_gpu: bool, *steps: str) -> Runner:
    return Runner(Recipe(SHIPPED, "cuda" if on_gpu else "cpu", steps))


def _clipping(image: Image, dtype: str) -> str | None:
    """What a conversion to `dtype` loses. Floats may overshoot a little, as after sharpening."""
    layout = layout_of(image)
    old, new = np.dtype(lib.TYPES[type_code(layout[4])]), np.dtype(dtype)
    if new.kind not in "iu" or np.can_cast(old, new) or {old.name, dtype} <= _FRACTIONS:
        return None
    stats = _runner(gpu_of(layout) != CPU, "stats").call([image], Request())
    scale = np.iinfo(old).max if old.name in _FRACTIONS else 1
    low = scale * np.fmin.reduce(stats.min, None)
    high = scale * np.fmax.reduce(stats.max, None)
    is_fraction = old.kind == "f" and dtype in _FRACTIONS
    least, most = (0, 1) if is_fraction else (np.iinfo(new).min, np.iinfo(new).max)
    if low < least - 0.5 or high > most + 0.5:
        return f"values from {low:g} to {high:g} are clipped to {least}..{most} to become {dtype}"
    return None


def _converted(x: Any, dtype: str, as_picture: bool) -> tuple[Array, str | None]:
    """As an image, so that 1.0 becomes full scale. The text says what was clipped."""
    layout = layout_of(x)
    image = Image(x)
    y = _runner(gpu_of(layout) != CPU).call([image], Request(dtype=dtype, own=True))
    if layout[5] in (None, Form()) and not as_picture:
        y.form = Form()
    return y, _clipping(image, dtype)


def _store(
    arrays: Sequence[Any],
    names: Sequence[bytes],
    axes: str | None,
    dtype: Any,
    options: lib.WriteOptions,
    put: Callable[[_Images, list[int]], None],
) -> None:
    """As on the command line, a format that lacks the type gets u16, or else u8. `put` takes arrays
    of one type and format, and their places in the list."""
    arrays = [x if axes is None else Image(x, axes) for x in arrays]
    narrower = ["uint16"] if options.lossless else ["uint16", "uint8"]
    kinds = [None, *narrower] if dtype is None else [lib.TYPES[type_code(dtype)]]
    alike: dict[tuple[bytes, Any], list[int]] = {}
    for at, (x, name) in enumerate(zip(arrays, names, strict=True)):
        alike.setdefault((name.lower().rpartition(b".")[2], layout_of(x)[4]), []).append(at)
    for (extension, _), places in alike.items():
        as_pictures, refusals = extension != b"npy", []
        for kind in kinds:
            made = [
                _converted(arrays[at], kind, as_pictures) if kind else (arrays[at], None)
                for at in places
            ]
            images = _Images([y for y, _ in made], as_pictures)
            options.stream = images.stream
            try:
                put(images, places)
                break
            except Error as error:
                if "no such sample type" not in str(error):
                    raise
                refusals.append(error)
        else:
            raise refusals[0]
        for at, (_, clipping) in zip(places, made, strict=True):
            if clipping:
                lib.warn(f"{os.fsdecode(names[at])}: {clipping}")


def _write_options(compression: Any, effort: Any, quality: Any, lossless: bool) -> lib.WriteOptions:
    return lib.WriteOptions(
        compression=lib.text(compression),
        effort=lib.text(effort),
        quality=0 if quality is None else lib.whole("quality", quality, 1, 100),
        lossless=bool(lossless),
    )


def write(
    path: PathLike | Sequence[PathLike],
    x: Any,
    *,
    axes: str | None = None,
    dtype: Any = None,
    compression: str | None = None,
    effort: str | None = None,
    quality: int | None = None,
    lossless: bool = False,
) -> None:
    """Writes an array in the format that the extension names; or a list of them to a list of paths.

    An array on a GPU is encoded there. `dtype` converts as --type does. Each file appears
    whole or not at all.
    """
    many = not isinstance(path, str | bytes | os.PathLike)
    paths = [lib.text(each) or b"" for each in lib.several(path)]
    if many != isinstance(x, list | tuple) or (many and len(x) != len(paths)):
        raise Error("expected a path and an array, or as many paths as arrays in two lists")
    options = _write_options(compression, effort, quality, lossless)

    def put(images: _Images, places: list[int]) -> None:
        files = (lib.File * len(places))(*[lib.File(path=paths[at]) for at in places])
        given = (files, ctypes.c_size_t(len(places)), ctypes.byref(options))
        lib.call(c.jitsvc_files_write, images.runtime, *given, images.buffers)

    _store(x if many else [x], paths, axes, dtype, options, put)


def encode(
    x: Any,
    format: str,
    *,
    axes: str | None = None,
    dtype: Any = None,
    compression: str | None = None,
    effort: str | None = None,
    quality: int | None = None,
    lossless: bool = False,
) -> Any:
    """The bytes of the file that `write` would make; for a list of arrays, a list of them.

    `format` is an extension, such as "png" or "ome.tif".
    """
    arrays = list(x) if isinstance(x, list | tuple) else [x]
    extension = (lib.text(format) or b"").removeprefix(b".")
    options = _write_options(compression, effort, quality, lossless)
    results = [b""] * len(arrays)

    def put(images: _Images, places: list[int]) -> None:
        encoded = empty_buffers(len(places), lib.HOST)
        given = (extension, ctypes.c_size_t(len(places)), ctypes.byref(options))
        try:
            lib.call(c.jitsvc_files_encode, images.runtime, *given, images.buffers, encoded)
            for at, b in zip(places, encoded, strict=True):
                results[at] = np.asarray(Array(b, None)).tobytes()
        finally:
            for b in encoded:
                c.jitsvc_buffer_free(ctypes.byref(b))

    _store(arrays, [b"encoded." + extension] * len(arrays), axes, dtype, options, put)
    return results if isinstance(x, list | tuple) else results[0]
