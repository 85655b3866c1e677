"""Device functions of one plugin inside another's kernels."""

import numpy as np
import pytest
from harness import assert_close
from plugin_kit import PIXEL, counts, refused

CURVES = """
    struct pair { float a, b; };
    extern "C" __device__ float square(float v) { return v * v; }
    __device__ float2 square(float2 v) { return {square(v.x), square(v.y)}; }
    extern "C" __device__ float gamma(float v) { return v + 100; }
    extern "C" __device__ float difference(pair v) { return v.a - v.b; }
"""
APPLY = """
    [plugin]
    kind = kernel
    [param f]
    type = function
    [input src]
    type = f32
    shape = n
    [output dst]
    type = f32
    shape = n
    [pass apply]
    block = 32
    cover = n
    args = src, dst, n, f
"""
VALUES = np.linspace(-2, 2, 45, dtype=np.float32)


def add_plugins(cli):
    cli.plugin("curves", "[plugin]\nkind = library\nexports = square, gamma, difference\n", CURVES)
    cli.plugin(
        "apply",
        APPLY,
        """
        extern "C" __global__ void apply(const float *src, float *dst, int n, float (*f)(float))
        {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n)
                dst[i] = f(src[i]);
        }
        """,
    )


def test_a_raw_kernel_calls_another_plugins_function_by_pointer(each):
    each.use_one_device()
    add_plugins(each)
    assert_close(each.apply(VALUES, "apply:f=square"), VALUES**2)
    done = each.run("given.npy", "-p", "p", "-s", "apply:f=gamma", "--profile", "-o", "out.npy")
    assert_close(each.load("out.npy"), VALUES + 100)
    assert counts(done) == (0, 0, 1)


def test_pixel_services_call_exports_directly_and_by_pointer(each):
    add_plugins(each)
    each.plugin(
        "direct",
        PIXEL + "requires = curves\n",
        """
        struct pair { float a, b; };
        extern "C" __device__ float gamma(float);
        extern "C" { __device__ float difference(pair); }
        __device__ float4 direct(float4 p) { return {gamma(p.x) + difference({1, 101}), 0, 0, 1}; }
        """,
    )
    each.plugin(
        "map",
        PIXEL + "[param f]\ntype = function\n",
        "__device__ float4 map(float4 p, float (*f)(float)) { return {f(p.x), 0, 0, 1}; }",
    )
    got = each.apply(VALUES[None], "map:f=square", "direct", "map:f=gamma")
    assert_close(got, VALUES[None] ** 2 + 100, 1e-4)


def test_a_function_of_the_wrong_type_is_refused(cli, check):
    add_plugins(cli)
    message = check("-s", "apply:f=difference")
    assert "float difference(pair v)" in message and "float (*f)(float)" in message


@pytest.mark.parametrize(
    "requires, declaration, expected",
    [
        (
            "curves",
            'extern "C" __device__ float square(int);',
            'got `extern "C" __device__ float square(int)`',
        ),
        ("curves", "__device__ float square(float);", "must be declared extern"),
        ("curves", 'extern "C" __device__ float square(float v) { return v; }', "defined again"),
        ("", 'extern "C" __device__ float square(float);', "declared but not defined"),
    ],
)
def test_a_wrong_import_is_refused(cli, check, requires, declaration, expected):
    add_plugins(cli)
    body = "\n__device__ float4 user(float4 p) { p.x = square(p.x); return p; }"
    cli.plugin("user", PIXEL + (f"requires = {requires}\n" if requires else ""), declaration + body)
    message = check("-s", "user")
    assert "p/user.cu:1: square" in message and expected in message


@pytest.mark.parametrize("source", ["// nothing", "__device__ float cube(float v) { return v; }"])
def test_an_export_must_be_defined(cli, check, source):
    cli.plugin("hollow", "[plugin]\nkind = library\nexports = cube\n", source)
    assert "cube is in `exports`, but p/hollow.cu does not define it" in check()


def test_unknown_duplicate_and_circular_exports_are_refused(cli):
    add_plugins(cli)
    assert "sqare" in refused(cli, "-s", "apply:f=sqare")
    cli.plugin("rival", "[plugin]\nkind = library\nexports = square\n", CURVES)
    message = refused(cli, "-s", "apply:f=square")
    assert "curves.ini" in message and "rival.ini" in message
    cli.plugin("egg", PIXEL + "requires = hen\n", "")
    cli.plugin("hen", "[plugin]\nkind = library\nrequires = egg\n", "")
    message = refused(cli, "-s", "egg")
    assert "egg" in message and "hen" in message
