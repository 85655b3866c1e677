"""Making image files byte by byte, and converting many of them in one run."""

import io
import json
import struct
import zlib

import numpy as np

SHORT, LONG, RATIONAL = 3, 4, 5
WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, FILL_ORDER, DESCRIPTION = (
    256,
    257,
    258,
    259,
    262,
    266,
    270,
)
OFFSETS, ORIENTATION, SAMPLES, ROWS, BYTE_COUNTS, PLANAR, PREDICTOR = (
    273,
    274,
    277,
    278,
    279,
    284,
    317,
)
COLOUR_MAP, EXTRA_SAMPLES, SAMPLE_FORMAT, SUBSAMPLING, NO_DATA = 320, 338, 339, 530, 42113
BLACK_WHITE = 532


def tiff_bytes(shape, bits, strips, tags=None, order="<", link=0):
    """A one-page TIFF. `tags` maps an id to a number, a list or bytes of text; a strip of None is
    left out. `link` is the next directory's offset, or "self"."""
    height, width, samples = (*shape, 1)[:3]
    data, offsets = b"", []
    for strip in strips:
        offsets.append(0 if strip is None else 8 + len(data))
        data += strip or b""
    data += b"\0" * (len(data) % 2)
    tags = {
        WIDTH: width,
        HEIGHT: height,
        BITS: [bits] * samples,
        PHOTOMETRIC: 2 if samples >= 3 else 1,
        SAMPLES: samples,
        OFFSETS: offsets,
        BYTE_COUNTS: [len(strip or b"") for strip in strips],
        **(tags or {}),
    }
    directory = 8 + len(data)
    entries, values = b"", b""
    for tag, value in sorted(tags.items()):
        if isinstance(value, bytes):
            kind, count, packed = 2, len(value) + 1, value + b"\0"
        else:
            numbers = np.atleast_1d(value)
            kind, count = (LONG if numbers.max() > 65535 else SHORT), len(numbers)
            packed = numbers.astype(order + ("u4" if kind == LONG else "u2")).tobytes()
        if len(packed) > 4:
            offset = directory + 6 + 12 * len(tags) + len(values)
            values += packed + b"\0" * (len(packed) % 2)
            packed = struct.pack(order + "I", offset)
        entries += struct.pack(order + "HHI4s", tag, kind, count, packed)
    head = struct.pack(order + "2sHI", b"II" if order == "<" else b"MM", 42, directory)
    link = struct.pack(order + "I", directory if link == "self" else link)
    return head + data + struct.pack(order + "H", len(tags)) + entries + link + values


def pack_rows(values, bits):
    """Each row's samples, high bit first, padded to a whole byte."""
    rows = values.reshape(len(values), -1, 1).astype(np.int64)
    digits = (rows >> np.arange(bits - 1, -1, -1) & 1).astype(np.uint8)
    return np.packbits(digits.reshape(len(values), -1), axis=1)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_bytes(values, bits, colour_type, before=b"", after=b"", interlace=False, size=None):
    """A PNG with chunks `before` and `after` its pixels. Its header may claim another `size`."""
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    passes = [*adam7, (1, 0, 2, 1)] if interlace else [(0, 0, 1, 1)]
    parts = [values[y::down, x::across] for y, x, down, across in passes]
    rows = b"".join(b"\0" + row.tobytes() for p in parts if p.size for row in pack_rows(p, bits))
    header = struct.pack(
        ">II5B", *(size or values.shape[1::-1]), bits, colour_type, 0, 0, interlace
    )
    pixels = png_chunk(b"IDAT", zlib.compress(rows))
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            png_chunk(b"IHDR", header),
            before,
            pixels,
            after,
            png_chunk(b"IEND", b""),
        ]
    )


def npy_bytes(header, data=b"", version=1):
    text = header.encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(text))
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + data


def written(save, *args, **options):
    """The bytes that save(file, *args, **options) writes."""
    file = io.BytesIO()
    save(file, *args, **options)
    return file.getvalue()


def convert_all(cli, files, output="out/{stem}.npy", options=(), status=0):
    """Runs `files` (name: bytes) with no step. Gives the errors by name, and what was printed."""
    (cli.dir / "in").mkdir(exist_ok=True)
    for name, data in files.items():
        (cli.dir / "in" / name).write_bytes(data)
    inputs = [f"in/{name}" for name in files]
    done = cli.run(*inputs, "-o", output, "--report", "report.jsonl", *options, status=status)
    rows = map(json.loads, (cli.dir / "report.jsonl").read_text().splitlines())
    return {
        row["input"].split("/")[-1]: row["error"] for row in rows if row.get("error")
    }, done.stderr


def assert_decodes(cli, cases, extension, tolerance=0):
    """`cases` maps a name to a file's bytes and the array that it must give."""
    convert_all(cli, {name + extension: data for name, (data, _) in cases.items()})
    for name, (_, want) in cases.items():
        got = cli.load(f"out/{name}.npy")
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if tolerance:
            assert (np.abs(got.astype(float) - want) <= tolerance).all(), name
        else:
            assert got.tobytes() == want.tobytes(), name


def assert_refuses(cli, cases):
    """`cases` maps a file's name to its bytes and words of the error that it must give."""
    errors, _ = convert_all(cli, {name: data for name, (data, _) in cases.items()}, status=1)
    for name, (_, words) in cases.items():
        assert name in errors.get(name, "") and words in errors[name], (name, errors.get(name))
    assert not list(cli.dir.glob("out/*.npy"))
