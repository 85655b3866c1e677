"""`--sanitize`: each kind of mistake is named, and correct kernels pass."""

import json
import re

import numpy as np
from harness import assert_close, noise
from plugin_kit import kernel

STALE = "if (!t) { tile[0] = v; if (blockIdx.x < 2) tile[1] = v; v = get(tile, 1); }"

# Each is a line of one kernel, which the input's first value picks. None means that it is correct.
# 1000 values are covered by 4 blocks of 256 threads, and `shared` has 256 floats.
CASES = [
    ("dst[i] = 1;", r"wrote dst\[1000\] of 1000, in block 3, thread 232"),
    ("v = src[i - 1];", r"read src\[-1\] of 1000, in block 0, thread 0"),
    ("v = src[i * 5000];", r"read src\[5000\] of 1000, in block 0, thread 1"),
    ("tile[t + 1] = v;", r"used index 256 of .*float \[256\].*, in block 0, thread 255"),
    ("put(tile, t + 1);", r"wrote tile\[256\] of 256 in shared memory, in block 0, thread 255"),
    ("dynamic[t + 1] = v;", r"wrote dynamic\[256\] of 256 in shared memory"),
    ("float a[4] = {}; a[t] = v; v = a[i % 3];", r"used index 4 of .*thread 4"),
    ("float a[4] = {}, *p = a; p[t] = v; v = a[i % 3];", r"outside a local array.*thread 4"),
    ("float a[4]; for (int k = 0; k <= 4; k++) a[k] = v; v = a[t % 4];", r"used index 4 of"),
    ("float a[4] = {}, *p = a; for (int k = 0; k < 5; k++) v += p[k];", r"outside a local array"),
    ("for (int k = 0; k < 4; k++) v += src[i + k];", r"read src\[1000\] .* thread 229"),
    ("float a[8]; memcpy(a, src + i, 32); v = a[t % 8];", r"read src\[1000\] .* thread 225"),
    ("v = table[t];", r"used index 4 of .*thread 4"),
    ("v = get(table, t);", r"read table\[4\] of 4, in block 0, thread 4"),
    ("v = weights[t];", r"read weights\[3\] of 3, in block 0, thread 3"),
    ("table[t % 4] = v;", r"wrote table\[0\], which is a constant"),
    ("put(gains, 1);", r"wrote gains\[1\], which is a constant"),
    ("float *p = &bias; p[0] += v;", r"wrote bias\[0\], which is a constant"),
    ("v = ((const float4 *)(src + 1))->y;", r"read a misaligned .*float4.* at src\[1\]"),
    ("memset(dst + 990, 0, 44);", r"wrote dst\[1000\] of 1000"),
    (
        "tile[t] = v; v = tile[t / 2];",
        r"read tile\[0\] in a race.*1; block 0, thread 0 wrote it at",
    ),
    (
        "tile[t] = v; __syncthreads(); tile[t] += tile[(t + 1) % 256];",
        r"wrote tile\[1\] in a race, in block 0, thread 1; block 0, thread 0 read it at bugs.cu",
    ),
    (
        "if (t == 5) tile[0] = 1; __syncthreads(); v = tile[0]; if (t == 0) tile[0] = 2;",
        r"read tile\[0\] in a race, in block 0, thread \d+; block 0, thread 0 wrote it",
    ),
    ("dst[0] += 1;", r"dst\[0\] in a race"),
    ("if (t == 0) dst[5] = i + 1; return;", r"wrote dst\[5\] in a race"),
    ("tile[t] = v; __syncwarp(); v = tile[t ^ 32];", r"tile\[\d+\](, uninit| in a race)"),
    ("tile[t] = v; if (t < 9) __syncthreads();", r"divergent barrier.*thread 9 ended without"),
    ("if (t < 9) __syncthreads(); else wait();", r"divergent barrier.*thread 0 waits at"),
    ("if (t) tile[t] = v; __syncthreads(); v = tile[0];", r"read tile\[0\], uninitialised"),
    (STALE, r"read tile\[1\], uninitialised shared memory, in block 2, thread 0"),
    ("atomicAdd(dynamic, v);", r"read dynamic\[0\], uninitialised"),
    ("if (i == 77) return;", r"left dst\[77\] unwritten, and 1 of its 1000"),
    ("tile[t] = v; __syncthreads(); v = tile[255 - t];", None),
    ("tile[t] = v; __syncwarp(); v = tile[t ^ 1];", None),
    ("tile[t] = v; __syncwarp(3u << (t & 30)); v = tile[t ^ 1];", None),
    ("v = __shfl_xor_sync(~0u, v, 1) + __ballot_sync(~0u, t & 1);", None),
    ("if (t % 32 > 7) { if (i < n) dst[i] = v; return; } v = __any_sync(~0u, t);", None),
    ("v = __shfl_xor_sync(~0u, v, 1); v = src[i + 1];", r"read src\[1000\] of 1000"),
    ("tile[0] = 0; __syncthreads(); atomicAdd(tile, v); __syncthreads(); v = tile[0];", None),
    ("if (i >= n) return; tile[t] = v; __syncthreads(); v = tile[0];", None),
    ("float *p = (float *)malloc(8); put(p, 1); v = get(p, 1); free(p);", None),
    ("v = sqrtf(i == 300 ? -v : v);", None),
]
HEAD = """__constant__ float table[4] = {1, 2, 3, 4};
__device__ __noinline__ void put(float *p, int at) { p[at] = 1; }
__device__ __noinline__ float get(const float *p, int at) { return p[at]; }
__device__ void wait() { __syncthreads(); }
__global__ void bugs(const float *src, float *dst, int n, const float *weights, int count)
{
    __shared__ float tile[256];
    extern __shared__ float dynamic[];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    float v = i + 1;
    switch ((int)src[0]) {
"""
HELPER_LINES = {"put(": 2, "get(": 3, "wait(": 4}


def run_cases(cli, service, count, shape):
    """Runs an input full of each case's number. Returns their errors or "", and stderr."""
    for k in range(count):
        cli.save(f"in/{k:02}.npy", np.full(shape, k, np.float32))
    options = "--sanitize", "--report", "report.jsonl", "-o", "out/{stem}.npy"
    done = cli("run", "in", "-pp", "-s", service, *options, status=1)
    errors = {}
    for line in (cli.dir / "report.jsonl").read_text().splitlines():
        errors[int(re.search(r"(\d\d)\.npy", line)[1])] = json.loads(line).get("error") or ""
    return [errors[k] for k in range(count)], done.stderr


def test_each_mistake_fails_its_input_and_names_its_place(cli):
    lines = [f"    case {k}: {{ {code} }} break;\n" for k, (code, _) in enumerate(CASES)]
    manifest = kernel(
        "input src; type = f32",
        "output dst; type = f32",
        "param threads; type = int; default = 256",
        "param weights; type = float[]; default = 1, 2, 3",
        "constant gains; type = float[2]",
        "constant bias; type = float",
        "pass bugs; block = threads; cover = count(src); shared = 1024; "
        "args = src, dst, count(src), weights",
    )
    cli.plugin("bugs", manifest, HEAD + "".join(lines) + "}\nif (i < n) dst[i] = v;\n}\n")
    report, stderr = run_cases(cli, "bugs", len(CASES), 1000)
    wrong = []
    for k, (code, want) in enumerate(CASES):
        helpers = [line for call, line in HELPER_LINES.items() if call in code]
        line = helpers[0] if helpers else HEAD.count("\n") + 1 + k
        place = r"bugs\.ini:\d+: " if "unwritten" in (want or "") else rf"bugs\.cu:{line}\b"
        found = want and re.search(want, report[k]) and re.search(place, report[k])
        if (cli.dir / f"out/{k:02}.npy").exists() != (want is None) or (want and not found):
            wrong.append(f"{code} -> {report[k]}")
    assert not wrong, "\n".join(wrong)
    (warning,) = re.findall(r".*first NaN.*", stderr)
    assert re.search(
        rf"{len(CASES) - 1}\.npy: the step bugs .* NaN to dst\[300\], in block 1, thread 44",
        warning,
    )
    # Blocks of one thread take a shorter way through the checker.
    alone = f"in/{[code for code, _ in CASES].index(STALE):02}.npy"
    done = cli("run", alone, "-pp", "-sbugs:threads=1", "--sanitize", "-oone.npy", status=1)
    assert "tile[1], uninitialised shared memory, in block 2," in done.stderr


# Each is a line of a kernel in which block y fills row y of a 40 x 6 image with what is in `t`.
RUN_CASES = [
    ("write(dst, 0, y, 40, t);", None),
    ("write(dst, 0, y, 40, t); write(dst, 20, y, 20, t);", None),
    ("write(dst, 0, y, 40 + y / 5, t);", r"wrote dst at x 0, y 6 of 40 x 6, in block 5"),
    ("write(dst, 0, y, 39, t);", r"left dst at x 39, y 0 unwritten, and 6 of"),
    (
        "write(dst, 0, y, 40, t); t.x[9] = y + 2; write(dst, 0, 0, 40, t);",
        r"wrote dst .* in a race",
    ),
    ("read_samples(src, 1, y, 40, held);", r"read src at x 0, y 6 of 40 x 6, in block 5"),
    ("read_samples(src, 0, y, 40, held + 1);", r"wrote held\[40\] of 40 in shared memory"),
    ("read_samples(src, 0, y, 40, table);", r"wrote table\[0\], which is a constant"),
    (
        "read_samples(src, 0, y, 39, held); write_samples(dst, 0, y, 40, held);",
        r"held\[39\], uninit",
    ),
    ("read_samples(src, 0, y, 40, held); write_samples(dst, 0, y, 40, held);", None),
    ("t.x[7] = y == 3 ? NAN : 0; write(dst, 0, y, 40, t);", None),
]


def test_a_mistake_within_a_run_of_pixels_is_found(cli):
    """The CPU's readers and writers have their whole run checked at once."""
    lines = "".join(f"case {k}: {code} break;\n" for k, (code, _) in enumerate(RUN_CASES))
    manifest = kernel(
        "input src; type = image",
        "output dst; type = image",
        "pass rows; block = 1; grid = h; args = src, dst",
        head="backends = cpu",
    )
    source = """__constant__ float table[40] = {1};
        __global__ void rows(const auto &src, const auto &dst) {
        __shared__ float held[40];
        jitsvc::tile t;
        int y = blockIdx.x;
        read(src, 0, y, 40, t);
        switch ((int)src.at(0, 0).x) {
    """
    cli.plugin("rows", manifest, source + lines + "}}")
    errors, stderr = run_cases(cli, "rows", len(RUN_CASES), (6, 40))
    for (code, want), error in zip(RUN_CASES, errors, strict=True):
        assert re.search(want, error) if want else not error, f"{code} -> {error}"
    assert "wrote NaN to dst at x 7, y 3" in stderr


def test_reading_beyond_the_reach(cli):
    params = "[param far]\ntype = int\n"
    cli.plugin(
        "peek",
        "[plugin]\nkind = sample\nreach = 1\n" + params,
        """
        __device__ float4 peek(const auto &src, int x, int y, int far)
        { float4 p = src.at(x + far, y); return make_float4(logf(p.x - 0.5f), 0, 0, 1); }
        """,
    )
    cli.plugin(
        "shift",
        kernel(
            "input src",
            "output dst",
            "pass shift; block = 16, 16; cover = w, h; args = src, dst, far",
            head="reach = 1",
        )
        .replace("src]", "src]\ntype = image")
        .replace("dst]", "dst]\ntype = image")
        + params,
        """
        __global__ void shift(const auto src, const auto dst, int far)
        {
            int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
            dst.put(x, y, src.at(x, y - far));
        }
        """,
    )
    cli.save("in.npy", noise(40, 50, 1, np.uint8))

    def run(shift, peek, status):
        steps = f"-sshift:far={shift}", f"-speek:far={peek}"
        return cli("run", "in.npy", "-pp", *steps, "--sanitize", "-oout.png", status=status).stderr

    assert "the step peek made the first NaN" in run(1, 1, 0)
    assert re.search(r"peek.cu:2: read src at x 2, y 0, beyond the reach of 1, 1", run(1, 2, 1))
    assert re.search(r"shift.ini:1: dst at .* beyond the reach of 1, 1", run(2, 1, 1))


def test_a_forgotten_bounds_check_is_found_with_no_manifest(cli):
    """A plain run of such a kernel starts no thread past the end."""
    source = """__global__ void fill(const float *src, float *dst, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        dst[i] = src[i % n]; }"""
    cli.write("p/fill.cu", source)
    cli.save("a.npy", np.zeros(1000, np.float32))
    for step in "fill", "p/fill.cu:block=256":
        done = cli("run", "a.npy", "-pp", "-s", step, "--sanitize", "-ob.npy", status=1)
        assert "fill.cu:3: wrote dst[1000] of 1000, in block 3, thread 232" in done.stderr


def test_shipped_services_pass_with_the_same_result(cli):
    image = noise(37, 45, 1, np.float32)
    steps = "overlay:other=@input:x=7", "sobel", "threshold", "label"  # one image as two inputs
    assert_close(cli.apply(image, *steps, options=["--sanitize"]), cli.apply(image, *steps), 0)


def test_it_refuses_a_gpu(cli):
    assert "runs on the CPU" in cli("run", "a.png", "-dcuda", "--sanitize", status=2).stderr
