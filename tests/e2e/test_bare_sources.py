"""Sources with no manifest, and files with host code."""

import json

import numpy as np
import pytest
from batches import Background
from harness import assert_close, noise
from PIL import Image
from plugin_kit import PIXEL

F32 = np.float32
INDEX = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
XY = "int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;"
LIFT = "__device__ float4 lift(float4 p, float block = 0.25f) { p.x += block; return p; }\n"

APPLICATION = f"""
    #include <iostream>
    #include <vector>
    #include <cublas_v2.h>
    #include "cuda_utils.h"
    #include <thrust/device_vector.h>
    #include <opencv2/opencv.hpp>
    #include "helpers.h"
    using namespace std;
    using namespace cv;
    using std::cout;
    static cublasHandle_t handle;
    std::vector<float> samples(100);
    const int OFFSET = 2;
    __constant__ float weights[2];

    namespace app {{
    struct Scale {{
        float by;
        Scale(const std::string &text) : by{{std::stof(text)}} {{}}
        __host__ __device__ explicit Scale(float b) : by(b) {{}}
        void print() const {{ cout << by << "}}" << endl; }}
        __device__ float operator()(float v) const;
        friend ostream &operator<<(ostream &to, const Scale &s) {{ return to << s.by; }}
    }};
    HD float Scale::operator()(float v) const {{ return v * by; }}
    void sum(Mat &m) {{ m = m + m; }}

    __global__ void axpy(int n, real a, const real *x, real *y)
    {{
        {INDEX}
        float sum = OFFSET * weights[1];
        if (i < n)
            y[i] = Scale(a)(x[i]) + y[i] + sum;
    }}
    }}

    template <class T> void launch(T *x, T *y, int n)
    {{
    #ifdef _WIN32
        if (n > 0) {{
    #else
        if (n) {{
    #endif
            app::axpy<<<(n + 255) / 256, 256>>>(n, 2, x, y);
        }}
        CHECK(cudaDeviceSynchronize());
    }}

    int main() {{ thrust::device_vector<float> x(9); cout << R"(}}")"; }}
"""
HELPERS = """
    #pragma once
    #ifdef __CUDACC__
    #define HD __device__
    #endif
    #define CHECK(call) check(call, __LINE__)
    typedef float real;
    inline void check(cudaError_t e, int line) { if (e) { fprintf(stderr, "%d", line); exit(1); } }
"""


def test_an_application_runs_as_it_is(each):
    each.write("my app.cu", APPLICATION)
    each.write("inc/helpers.h", HELPERS)
    x, y = noise(3, 111, 1, F32), noise(3, 111, 1, F32, seed=1)
    step = f"./my app.cu:include=inc:a=3:weights=0,5:y={each.save('y.npy', y)}"
    assert_close(each.apply(x, step), 3 * x + y + 10)
    each.save("y.npy", y[:2])
    done = each.run("given.npy", "-s", step, "-o", "no.npy", status=1)
    assert "y has 222 numbers, and x has 333" in done.stderr


def test_errors_keep_their_lines_and_name_missing_headers(cli, check):
    source = APPLICATION.replace("+ sum;", "+ from_elsewhere;")
    path = cli.write("p/app.cu", source)
    cli.write("p/helpers.h", '#include "elsewhere.h"' + HELPERS)
    line = 1 + path.read_text().partition("from_elsewhere")[0].count("\n")
    message = check()
    assert f"p/app.cu:{line}: " in message and "from_elsewhere" in message
    assert "p/app.cu:4: note: cannot find cuda_utils.h, nor elsewhere.h" in message


IMAGES = f"""
    __global__ void darken(uchar3 *pixels, int numRows, int numCols)
    {{
        {XY}
        if (x >= numRows || y >= numCols) return;  // x runs down the image
        uchar3 &p = pixels[x * numCols + y];
        p.x /= 2;
    }}
    __global__ void swap(unsigned char *out, unsigned char *in, int w, int h, int channels,
                         size_t pitch)
    {{
        {XY}
        for (int c = 0; c < channels && x < w && y < h; c++)
            out[y * pitch + x * channels + c] = in[y * pitch + x * channels + channels - 1 - c];
    }}
    __global__ void green(const uchar3 *rgb, unsigned char *grey, int n)
    {{
        {INDEX}
        if (i < n) grey[i] = rgb[i].y;
    }}
    __global__ void blue(const unsigned char *rgb, unsigned char *grey, int width, int height)
    {{
        {XY}
        if (x < width && y < height) grey[y * width + x] = rgb[3 * (y * width + x) + 2];
    }}
    __global__ void add(const float *src, float *dst, int width, int height, int stride)
    {{
        {XY}
        if (x < width && y < height) dst[y * width + x] = src[y * width + x] + stride;
    }}
    template <int N> __global__ void sums(const float *values, float *partial, int n)
    {{
        extern __shared__ float part[];
        {INDEX}
        part[threadIdx.x] = i < n ? values[i] : 0;
        __syncthreads();
        for (int k = 0; k < N && threadIdx.x == 0; k++)
            partial[blockIdx.x] = part[0] += k ? part[k] : 0;
    }}
    __global__ void unguarded(const float *a, float *b) {{ {INDEX} b[i] = -a[i]; }}
"""


def test_cublas_brings_the_types_of_16_bits(cli):
    body = f"{INDEX} if (i < n) b[i] = __half(a[i]) + __half((float)__nv_bfloat16(257.0f));"
    head = "__global__ void k(const float *a, float *b, int n)"
    cli.write("k.cu", f"#include <cublas_v2.h>\n{head} {{ {body} }}")
    assert_close(cli.apply(F32([1, 2.01]), "./k.cu"), F32([257, 258]), 0)


def test_sizes_channels_and_launches_are_inferred(each):
    each.write("k.cu", IMAGES)
    image = noise(19, 45)
    Image.fromarray(image).save(each.dir / "a.png")
    grey = image[..., 1].astype(F32) / 255
    cases = {
        "darken": ("@input", "", image // np.uint8([2, 1, 1])),
        "swap": ("@input", "", image[..., ::-1]),
        "green": ("@input", "", image[..., 1]),
        "blue": ("@input", "out_channels = 1", image[..., 2]),
        "add": ("@input[c=1]", "stride = 2", grey + 2),
        "unguarded": ("@input[c=1]", "", -grey),
        "sums<45>": ("@input[c=1]", "block = 45\nshared = 180", grey.sum(1)),
    }
    job = "".join(
        f"[step s{i}]\nservice = k.cu\nentry = {entry}\nin = {source}\n{keys}\n"
        f"[output o{i}]\nin = @s{i}\nfile = {i}.npy\n"
        for i, (entry, (source, keys, _)) in enumerate(cases.items())
    )
    each.run(each.write("job.ini", job), "a.png")
    for i, (_, _, want) in enumerate(cases.values()):
        assert_close(each.load(f"{i}.npy"), want, 1e-4)
    done = each.run("a.png", "-s", "k.cu:entry=add:stride=1", "-o", "no.png", status=1)
    assert "3 channels" in done.stderr and "out_channels=" in done.stderr


@pytest.mark.parametrize(
    "declared, body, words",
    [
        ("int n", "__shared__ float t[64]; b[i] = t[0] = a[i];", ["block="]),
        ("int n", "extern __shared__ float t[]; b[i] = t[0] = a[i];", ["block=", "shared="]),
        ("int n", "b[i] = __shfl_xor_sync(~0u, a[i], 1);", ["block="]),
        ("int n", "if (i < n) atomicAdd(&b[(int)a[i]], 1);", ["out_shape="]),
        ("int n, int k", "if (i < n) b[i * k] = a[i];", ["out_shape="]),
        ("int n", "b[i] = a[i + threadIdx.z];", ["grid="]),
        ("int w, int h", XY + "if (x < w && y < h) b[x * h + y] = a[y * w + x];", ["out_shape="]),
        ("int w, int h", XY + "b[y * w + x] = a[(y * w + x) * 3];", ["out_channels="]),
        ("int w, int h, int c", XY + "b[y * w + x] = a[(y * w + x) * c];", ["out_channels="]),
        ("int w, int h", "b[blockIdx.y * 32 + threadIdx.y] = a[i];", ["block=", "grid="]),
        ("int w, int h", XY + "const int n = 3; b[x] = a[(y * w + x) * n];", ["out_channels="]),
        ("int w, int h, int z", XY + "b[x] = a[z * h * w + y * w + x];", ["plane after"]),
        ("Settings s", "", ["'Settings s'"]),
        ("int n", "} __global__ void other(float *a) {", ["k, other", "entry="]),
    ],
)
def test_a_guess_that_could_go_unseen_is_refused(cli, declared, body, words):
    cli.write(
        "k.cu", f"\n\n__global__ void k(const float *a, float *b, {declared}) {{{INDEX}{body}}}"
    )
    message = cli("info", "./k.cu", status=2).stderr
    assert message.startswith("k.cu:1: ") and all(word in message for word in words), message


@pytest.mark.parametrize(
    "before, declared, body, lines",
    [
        ("typedef float (*op)(float);", "op f", "b[i] = f(a[i]);", ["type = function"]),
        ("using op = float (*)(float);", "op f", "b[i] = f(a[i]);", ["type = function"]),
        (
            "struct S { int m[1][2]; };",
            "S s",
            "b[i] = a[i];",
            ["args = a, b, {{{s_m_0_0, s_m_0_1}}}"],
        ),
        ("", "int n", "for (int j = i; j < n; j += gridDim.x * 256) b[j] = a[j];", ["block = 256"]),
    ],
)
def test_declarations_that_are_understood(cli, before, declared, body, lines):
    cli.write(
        "k.cu",
        f"{before} __global__ void k(const float *a, float *b, {declared}) {{{INDEX}{body}}}",
    )
    shown = [line.strip() for line in cli("info", "./k.cu").stdout.splitlines()]
    assert set(lines) <= set(shown), shown


@pytest.mark.parametrize(
    "struct",
    [
        "struct S { float a, *b; }",
        "union S { float a; int b; }",
        "struct B { int a; }; struct S : B { int b; }",
        "struct S { float a; __device__ S(float degrees) : a(degrees / 57) {} }",
        "struct S { int a : 3; int b; }",
        "struct S { float a[1000]; }",
        "struct S { S s; }",
    ],
)
def test_a_struct_that_parameters_cannot_fill_is_refused(cli, struct):
    cli.write("k.cu", f"{struct}; __global__ void k(float *a, S s) {{{INDEX} a[i] = 1; }}")
    assert "'S s'" in cli("info", "./k.cu", status=2).stderr


PAINTS = """
    __constant__ float4 palette[2] = {{0, 0, 1, 1}, {1, 0, 0, 0}};
    __device__ float4 heat(float v) { return make_float4(v, v * v, 0, 1); }
    __device__ float4 with_alpha(float4 c, float a) { return {c.x, c.y, c.z, a}; }
    __device__ float curve(float v) { float s = v * v; return s; }
    __device__ float draw(unsigned &seed) { return (seed *= 69069) / 4e9f; }
    __device__ void hide(float4 &c) { c.w = 0; }
    __device__ void halve(float &v) { v /= 2; }
    __device__ float4 operator*(float4 c, float k) { return {c.x * k, c.y * k, c.z * k, c.w * k}; }
"""
SUM = """float4 s = {0, 0, 0, 0};
    for (int i = 0; i < 3; i++) {
        float4 q = src.at(x + i, y);
        s.x += q.x; s.y += q.y; s.z += q.z; s.w += q.w;
    }"""
# None stands for a refusal.
CHANNELS = [
    ("same", "return p;"),
    ("same", "p.x += k; return p;"),
    ("same", "p.x *= k, p.y *= k, p.z *= k; return p;"),
    ("same", "if (k) { p.x = 1 - p.x; p.y = 1 - p.y; p.z = 1 - p.z; } return p;"),
    ("same", "p.x = p.y = p.z = 0.3f * p.x + 0.7f * p.y; return p;"),
    ("same", "return make_float4(powf(p.z, k), powf(p.y, k), powf(p.x, k), p.w);"),
    ("same", "return make_float4(curve(p.x), curve(p.y), curve(p.z), 1.0f);"),
    ("same", "auto f = [=](float v) { return v * k; }; return {f(p.x), f(p.y), f(p.z), p.w};"),
    ("same", "if (p.y == k || p.z <= k) p.w = 1; return p;"),
    ("same", "float a = p.w, v = p.y; return make_float4(v, v, v, a);"),
    ("same", "float4 c = {}; c.x = c.y = c.z = k; c.w = 1; return c;"),
    ("same", "return with_alpha(p, p.w);"),
    ("same", "return make_float4(k, k, k, src.at(x, y).w);"),
    ("same", SUM + "return make_float4(s.x / 3, s.y / 3, s.z / 3, s.w / 3);"),
    ("same", SUM + "return make_float4(s.x / 3, s.y / 3, s.z / 3, p.w);"),
    ("rgb", "p.z -= k; return p;"),
    ("rgb", "p.x *= 1.1f; p.y *= 1.0f; p.z *= 0.9f; return p;"),
    ("rgb", "if (k) p.x = 1; p.y = 1; p.z = 1; return p;"),
    ("rgb", "if (k < 1) p.x = 1; else if (k < 2) p.y = 1; else p.z = 1; return p;"),
    ("rgb", "p.x *= p.x; p.y *= p.x; p.z *= p.x; return p;"),
    ("rgb", "p.x = 1; return make_float4(p.z, p.y, p.x, p.w);"),
    ("rgb", "p.y++; return p;"),
    ("rgb", "halve(p.y); return p;"),
    ("rgb", "unsigned s = k; return make_float4(draw(s), draw(s), draw(s), 1);"),
    ("rgb", "return p.x > k ? make_float4(1, 0, 0, 1) : p;"),
    ("rgb", "float4 c = {p.x, 1 - p.x, 0, p.w}; return c;"),
    ("rgb", "float2 u = {k, p.x}; return {u.x, u.y, u.x, 1};"),
    ("rgb", "float4 c = palette[p.x > k]; return {c.x, c.y, c.z, p.w};"),
    ("rgb", "return heat(p.x);"),
    ("rgba", "p.w = p.y > k ? 0 : 1; return p;"),
    ("rgba", "p.w *= k; return p;"),
    ("rgba", "p.w = 1 - p.w; return p;"),
    ("rgba", "return make_float4(p.x, p.y, p.z, p.x < k);"),
    ("rgba", "return make_float4(p.x, p.y, p.z, k);"),
    ("rgba", "return make_float4(p.x, p.y, p.z, p.w * k);"),
    ("rgba", "float a = p.y > k; return make_float4(p.x, p.y, p.z, a);"),
    ("rgba", "float a = p.w; if (p.y > k) a = 0; return make_float4(p.x, p.y, p.z, a);"),
    ("rgba", "float a = p.w; halve(a); return make_float4(p.x, p.y, p.z, a);"),
    ("rgba", "return make_float4(p.x, p.x, p.x, p.x);"),
    ("rgba", "return p.x > k ? p : make_float4(0, 0, 0, 0);"),
    ("rgba", "if (p.x > k) return {}; return p;"),
    ("rgba", "return with_alpha(p, k);"),
    ("rgba", "return p.x > k ? p : tint;"),
    ("rgba", SUM + "return make_float4(1, 1, 1, s.w / 9);"),
    (None, "return palette[p.x > k];"),
    (None, "hide(p); return p;"),
    (None, "halve(p.w); return p;"),
    (None, "auto &[r, g, b, a] = p; a = k; return p;"),
    (None, "(&p.x)[3] = k; return p;"),
    (None, "float4 *c = &p; c->w = k; return p;"),
    (None, "float4 c(p.x, p.y, p.z, k); return c;"),
    (None, "return {p.x, p.y, p.z};"),
    (None, "return p * k;"),
    (None, "return make_float4(p.x * k, p.y * k, p.z * k, p.w * k);"),
    (None, "auto f = [](float4 c) { return c; }; return f(tint);"),
    (None, "for (float4 c : palette) p = c; return p;"),
]


@pytest.mark.parametrize(("channels", "body"), CHANNELS)
def test_a_result_has_the_channels_that_its_function_makes(cli, channels, body):
    given, start = "float4 p", ""
    if "src" in body:
        given, start = "const auto &src, int x, int y", "float4 p = src.at(x, y);"
    head = f"__device__ float4 paint({given}, float k, float4 tint)"
    cli.write("paint.cu", f"{PAINTS}{head} {{ {start} {body} }}")
    if channels:
        assert f"channels = {channels}\n" in cli("info", "./paint.cu").stdout
    else:
        message = cli("info", "./paint.cu", status=2).stderr
        assert message.startswith("paint.cu:9: ") and "out_channels=4" in message, message


def test_a_function_makes_alpha_in_a_variable(cli):
    body = "float a = p.y > 0.5f; return make_float4(p.x, p.y, p.z, a);"
    cli.write("key.cu", f"__device__ float4 key(float4 p) {{ {body} }}")
    image = noise(5, 7)
    want = np.dstack([image, np.uint8(255) * (image[..., 1] > 127)])
    assert_close(cli.apply(image, "./key.cu"), want, 0)


def test_a_draft_marks_an_alpha_that_cannot_be_followed(cli):
    cli.write("paint.cu", PAINTS + "__device__ float4 paint(float4 p) { return p * 2; }")
    cli("new", "paint", "--from", "paint.cu", "-p", "p")
    assert "; Check: if the function makes alpha" in (cli.dir / "p/paint.ini").read_text()
    assert "channels = rgba" in cli("info", "./paint.cu:out_channels=4").stdout


def test_a_function_colours_a_grey_image(each):
    source = "__device__ float4 split(float4 p) { return make_float4(p.x, 1 - p.x, 0, p.w); }"
    each.write("split.cu", source)
    image = noise(5, 7, 1)
    assert_close(each.apply(image, "./split.cu"), np.dstack([image, ~image, 0 * image]), 0)
    assert_close(each.apply(image, "./split.cu:out_channels=c"), image, 0)
    assert "expected 1, 3, 4" in each("info", "./split.cu:out_channels=2", status=2).stderr


def test_a_size_that_only_a_callee_loops_to_is_a_parameter(cli):
    callee = "__device__ int f(int size) { int s = 1; for (; s < size; s *= 2); return s; }"
    head = "__global__ void k(const int4 *a, int4 *b, int size)"
    cli.write("k.cu", f"{callee} {head} {{{INDEX} b[i] = a[i]; b[i].x = f(size / 4); }}")
    assert "args = a, b, size" in cli("info", "./k.cu").stdout


def test_a_folder_offers_its_bare_sources_and_shadows_nothing(cli):
    cli.write("p/lift.cu", LIFT)
    cli.write("p/invert.cu", LIFT)
    cli.write("p/many.cu", IMAGES)
    cli.write("p/notes.cu", "this is no CUDA {{")
    cli.write("p/part.cu", LIFT.replace("lift", "part"))
    cli.write("p/named.cu", '#include "part.cu"\n__device__ float4 own(float4 p) { return p; }')
    cli.plugin("own", PIXEL + "source = named.cu")
    listed = json.loads(cli("list", "-p", "p", "--json").stdout)
    sources = {s["name"]: s["source"] for s in listed["services"]}
    assert {n for n, s in sources.items() if s and s.startswith("p/")} == {"lift", "own"}
    assert not listed["broken"] and {s["name"] for s in listed["unsettled"]} == {"many", "notes"}
    assert "lift: ok" in cli("check", "-p", "p", "-d", "cpu").stdout
    shown = cli("info", "many:entry=add", "-p", "p").stdout
    assert "args = src, dst, w, h, stride" in shown and "; Guess: width is w." in shown
    image = noise(4, 5, 3, F32)
    want = (1 - image) + F32([0.25 + 2, 0, 0])
    assert_close(cli.apply(image, "invert", "lift", "p/invert.cu:block=2"), want)


def test_new_writes_the_guesses_down(cli):
    cli.write("src/k.cu", "#include <tile.h>" + IMAGES.replace("part[k]", "part[k] * GAIN * ONE"))
    cli.write("inc/tile.h", "#define ONE 1\nvoid run() { dim3 t(16); sums<16><<<9, t, 64>>>(); }")
    new = ["new", "total", "--from", "src/k.cu", "--entry", "sums", "-I", "inc", "-DGAIN=2", "-pp"]
    assert "Check:" in cli(*new).stderr
    text = (cli.dir / "p/total.ini").read_text()
    assert all(
        f"\n{line}\n" in text for line in ["source = ../src/k.cu", "block = 16", "shared = 64"]
    )
    assert "already exists" in cli(*new, status=2).stderr
    values = noise(3, 16, 1, F32)
    assert_close(cli.apply(values, "total"), 2 * values.sum(1) - values[:, 0])


@pytest.mark.nvrtc
def test_a_bundle_holds_a_source_step(cli):
    cli.write("lift.cu", LIFT)
    steps = ["-s", "./lift.cu:entry=lift", "--arch", "sm_80", "--formats", "rgb8"]
    cli("bundle", *steps, "-o", "b.jsb")
    assert "lift.cu" in cli("info", "b.jsb").stdout


def test_watch_infers_again_at_each_save(cli):
    cli.save("a.npy", np.zeros((2, 2, 3), F32))
    (cli.dir / "p").mkdir()
    with Background(cli, "watch", "a.npy", "-p", "p", "-s", "lift", "-o", "b.npy") as run:
        run.until(lambda: "watching" in run.log())
        cli.write("p/lift.cu", LIFT)
        run.until(lambda: (cli.dir / "b.npy").exists() and cli.load("b.npy")[0, 0, 0] == 0.25)
        cli.write("p/lift.cu", LIFT.replace("0.25f", "0.5f"))
        run.until(lambda: cli.load("b.npy")[0, 0, 0] == 0.5)
