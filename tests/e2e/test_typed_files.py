"""Files as people type and save them give the same result as clean ones."""

import re

import numpy as np
import pytest
from harness import assert_close, noise

MANIFEST = """[plugin]
kind = pixel
[param gain]
type = float
default = 1
[param flip]
type = bool
default = false
[param offsets]
type = float[]
[constant bias]
type = float[2]
"""
SOURCE = """#include "scale.cuh"
__device__ float4 mine(float4 p, float gain, bool flip, const float *offsets, int count)
{
    p.x = SCALE * gain * p.x + offsets[count - 1] + bias[1];
    return flip ? make_float4(p.z, p.y, p.x, p.w) : p;
}
"""
PIPELINE = """[pipeline]
plugins = plug-ins é
[input]
files = given.npy
[constants]
bias = 0, 0.125
[step graded]
service = lut3d
file = swap.cube
[step last]
service = mine
in = @graded
gain = 0.5
flip = true
offsets = offsets.txt
[output]
file = result.npy
"""
CUBE = "LUT_3D_SIZE 2\nDOMAIN_MAX 1 1 1\n" + "".join(
    f"{g} {r} {b}\n" for b in (0, 1) for g in (0, 1) for r in (0, 1)
)


def each_line(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text, flags=re.M)


def upper_keys_and_sections(text):
    return re.sub(
        r"^(\w+ =|\[(?!constant )[^]]*\]|\[constant)", lambda m: m[0].upper(), text, flags=re.M
    )


ENCODINGS = {
    "clean": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR and no last newline": lambda text: text.rstrip().replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "ANSI": lambda text: text.encode("cp1252"),
}
STYLES = {
    "indented": each_line(r"^(\w+) = (.*)", r"\t  \1\t=\2  "),
    "comments": each_line(r"^(.+)", r"# above\n\1 ; beside\n  ; below = 1"),
    "hash comments": each_line(r"^(.+)", r"\1  # beside"),
    "quotes": each_line(r"= (.*)", r'= "\1"'),
    "single quotes": each_line(r"= (.*)", r"= '\1'"),
    "upper case": upper_keys_and_sections,
    "yes and off": lambda text: text.replace("true", "Yes").replace("false", "off"),
    "long lines": each_line(r"= (.*)", "=" + " " * 5000 + r"\1 ; " + "x = 1 " * 1000),
}


def run_project(cli, encode, style):
    image = noise(3, 4, dtype=np.float32)
    (cli.dir / "job/plug-ins é").mkdir(parents=True)
    cli.save("job/given.npy", image)
    files = {
        "plug-ins é/mine.ini": style(MANIFEST),
        "plug-ins é/mine.cu": SOURCE,
        "plug-ins é/scale.cuh": "#define SCALE \\\n    3.0f // é\n",
        "job.ini": style(PIPELINE),
        "swap.cube": CUBE,
        "offsets.txt": "# Offsets\n9, 0.25\n",
    }
    for name, text in files.items():
        (cli.dir / "job" / name).write_bytes(encode(text))
    cli.run("job/job.ini", env={"LC_ALL": "de_DE.UTF-8"})
    red, green, blue = np.moveaxis(image, 2, 0)
    assert_close(cli.load("job/result.npy"), np.dstack([blue, red, 1.5 * green + 0.375]))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_encoding(cli, encoding):
    run_project(cli, ENCODINGS[encoding], str)


@pytest.mark.parametrize("style", STYLES)
def test_any_style(cli, style):
    run_project(cli, ENCODINGS["clean"], STYLES[style])


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "f2", "i8", "u1"])
def test_a_list_from_an_array_file(cli, dtype):
    cli.plugin(
        "pick",
        "[plugin]\nkind = pixel\n[param list]\ntype = float[]\n",
        "__device__ float4 pick(float4, const float *v, int n)"
        "{ return {v[1], v[n - 1], 1.0f * n}; }",
    )
    cli.save("list.npy", np.asfortranarray([[1, 2, 3], [4, 5, 200]], dtype))
    got = cli.apply(noise(1, 1, dtype=np.float32), "pick:list=list.npy")
    assert got.ravel().tolist() == [2, 200, 6]


def test_nan_in_an_array_file_is_outside_any_range(cli):
    cli.plugin("bounded", "[plugin]\nkind = pixel\n[param list]\ntype = float[]\nmin = 0\n", "")
    cli.save("list.npy", np.array([0.5, np.nan]))
    message = cli("check", "-p", "p", "-s", "bounded:list=list.npy", status=2).stderr
    assert "list holds nan, expected at least 0" in message


@pytest.mark.parametrize(
    "lines, message",
    [
        ("factor = 0,5", "a.ini:3: factor is '0,5', expected a number (decimals take a point"),
        ("factor = 1\nFactor = 2", "a.ini:4: 'Factor' is repeated: it is also set on line 3"),
        ("\n[Step A]", "a.ini:4: [Step A] is repeated: it is also on line 1"),
        ("factor = 0.\n    5", "a.ini:4: cannot read '5'"),
        (";" * (5 << 20), "a.ini: larger than the limit of 4194304 bytes"),
    ],
    ids=["comma", "key", "section", "continuation", "size"],
)
def test_what_is_ambiguous_names_its_line(cli, lines, message):
    (cli.dir / "a.ini").write_text(f"[step a]\nservice = dim\n{lines}\n", encoding="utf-16")
    assert message in cli("check", "a.ini", status=2).stderr
