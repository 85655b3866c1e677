"""The Python package on arrays: pipelines, services, kernels, and what goes wrong."""

import concurrent.futures
import ctypes
import gc
import inspect
import pickle
import re
import subprocess

import numpy as np
import pytest
from harness import ROOT, assert_close, noise
from python_package import jitsvc, refuses, run_script
from scipy import ndimage

X = noise(12, 17, 3, np.float32)
WARM = "__device__ float4 warm(float4 p, float k = 0.1f) { p.x += k; return p; }"


class Foreign:
    """An array that is known by DLPack alone."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def test_the_structs_are_those_of_the_header(tmp_path):
    checks = []
    for name, struct in vars(jitsvc._library).items():
        if getattr(struct, "_fields_", None):
            name = {"Failure": "Error", "ServiceInfo": "Service"}.get(name, name)
            name = "jitsvc" + re.sub("[A-Z]", lambda m: "_" + m[0].lower(), name)
            for member, _ in struct._fields_:
                field = getattr(struct, member)
                checks.append(f"offsetof({name}, {member}) == {field.offset}")
                checks.append(f"sizeof(({name} *)0)->{member} == {field.size}")
            if hasattr(struct, "size"):
                checks.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
    assert len(checks) > 200
    source = '#include "jitsvc.h"\n' + "".join(f'_Static_assert({c}, "{c}");\n' for c in checks)
    command = ["cc", "-fsyntax-only", f"-I{ROOT}/include", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_arrays_of_any_layout(device):
    p = jitsvc.Pipeline("dim:factor=0.5", device=device)
    wide = noise(24, 34, 3, np.float32)
    layouts = [X, wide[::2, ::2], X[::-1, :, ::-1], np.asfortranarray(X), X.astype(">f4")]
    layouts += [np.broadcast_to(X[:1, :1], X.shape), X.transpose(2, 0, 1).copy()]
    for x in layouts * 2:
        y = p(x)
        assert type(y) is np.ndarray
        assert_close(y, (x * 0.5).astype(np.float32))
    assert_close(np.from_dlpack(p(Foreign(X))), X * 0.5)
    assert_close(p(X[..., 0]), X[..., 0] * 0.5)
    assert_close(p(X[..., :1]), X[..., :1] * 0.5)
    assert_close(p(X, out_axes="chw"), X.transpose(2, 0, 1) * 0.5)
    assert_close(p(X, values={"dim.factor": 0.25}), X * 0.25)
    out = np.zeros_like(wide)
    for x in 1 - X, X:
        assert p(x, out=out[::2, ::2]).base is out
    assert_close(out[::2, ::2], X * 0.5)
    assert not out[1::2].any()
    same = X.copy()
    assert_close(p(same, out=same), X * 0.5)

    assert_close(p(noise(12, 17, 6, np.float32)), noise(12, 17, 6, np.float32) * 0.5)
    refuses("axes= names", p, noise(6, 12, 17, np.float32))

    xs = np.stack([X, X[::-1], 1 - X])
    assert_close(p.batch(xs), xs * 0.5)
    assert_close(p.batch(list(xs)), xs * 0.5)
    assert_close(p.batch(xs.transpose(0, 3, 1, 2)), xs.transpose(0, 3, 1, 2) * 0.5)
    factors = np.float32([0.25, 0.5, 1])
    assert_close(p.batch(xs, each={"dim.factor": factors}), xs * factors[:, None, None, None])
    first, second = p.batch([X, wide], each={"dim.factor": [1, 0.25]})
    assert_close(first, X)
    assert_close(second, wide * 0.25)

    p.set({"dim.factor": 0.75})
    refuses("factor", p.set, {"dim.factor": "much"})
    assert_close(pickle.loads(pickle.dumps(p))(X), X * np.float32(0.75))


def test_integer_images_and_the_types_of_results(device):
    p, x = jitsvc.Pipeline("invert", device=device), noise(9, 11)
    assert_close(p(x), 255 - x, 0)
    assert_close(p(x, dtype=np.float16), (1 - x / 255).astype(np.float16), 1e-3)


def test_channels_first_are_pixels(device):
    grey = jitsvc.Services(device=device).grey
    want = X.mean(2)
    assert_close(grey(X), want)
    assert_close(grey(X.transpose(2, 0, 1)), want[None])
    assert_close(grey(jitsvc.Image(X.transpose(2, 0, 1), channels="rgb")), want[None])


def test_pictures_keep_the_order_of_their_colours(device):
    bgr = jitsvc.Image(X, channels="bgr")
    assert_close(jitsvc.Pipeline(device=device)(bgr), X, 0)
    assert_close(jitsvc.services.dim(bgr, factor=0.5, device=device), X / 2)
    assert jitsvc.services.histogram(bgr, device=device).sum() == X.size


def test_a_step_runs_its_own_service(tmp_path):
    (tmp_path / "invert.cu").write_text(WARM)
    (tmp_path / "invert.ini").write_text("[plugin]\nkind = pixel\nentry = warm\n")
    mine, shipped = jitsvc.Services(tmp_path).invert, jitsvc.services.invert
    (tmp_path / "invert.cu").write_text("#error mine\n" + WARM)
    refuses("mine", jitsvc.Pipeline(mine, device="cpu"), X)
    refuses("two services", jitsvc.Pipeline, mine, shipped)
    refuses("two services", jitsvc.Pipeline, shipped, plugins=tmp_path)
    refuses("two services", jitsvc.Pipeline, shipped, jitsvc.kernel(WARM, name="invert"))

    (tmp_path / "Dim.cu").write_text(WARM)  # a step that takes the name dim
    steps = f"{tmp_path}/Dim.cu", jitsvc.services.dim.step(factor=0.25)
    assert jitsvc.Pipeline(*steps, device="cpu").steps == ["Dim", "dim2"]


def test_services_are_functions(device, tmp_path):
    services = jitsvc.Services(device=device)
    blur = jitsvc.services.blur
    sigma = inspect.signature(blur).parameters["sigma"]
    assert sigma.annotation is float and sigma.kind is sigma.KEYWORD_ONLY
    assert "sigma : float" in blur.__doc__ and "Gaussian" in blur.__doc__
    for name in dir(services):
        assert getattr(services, name).__doc__
    refuses("did you mean 'blur'", getattr, services, "blurr")

    stats = services.stats(X)
    assert stats.count == X.size and stats.mean == pytest.approx(X.mean(dtype=np.float64))
    assert np.ndim(stats.mean) == 0
    means = services.stats.batch(np.stack([X, X / 2])).mean
    assert means == pytest.approx([stats.mean, stats.mean / 2])

    other = noise(12, 17, 3, np.float32, seed=1)
    assert_close(services.add(X, other), X + other)
    assert_close(jitsvc.Pipeline(services.add.step(other=other), device=device)(X), X + other)
    named = jitsvc.Pipeline("add:other=@flat", inputs=["flat"], device=device)
    assert_close(named(X, flat=other), X + other)
    refuses("expected input, flat", named, X)
    for saved in other, X:  # a file that has changed is read again
        np.save(tmp_path / "new.npy", saved)
        file = (tmp_path / "new.npy").replace(tmp_path / "other.npy")
        assert_close(services.add(X, other=str(file)), X + saved)
    halves = services.dim.batch(np.stack([X, other]), each={"factor": [0.5, 0.25]})
    assert_close(halves, np.stack([X / 2, other / 4]))


def test_lone_values_and_other_spellings(device):
    halved = jitsvc.Pipeline("dim:50%", device=device)
    assert_close(halved(X), X / 2)
    assert_close(halved(X, values={"dim.factor": 0.25}), X / 4)
    services = jitsvc.Services(device=device)
    assert_close(services.gray(X), services.grey(X), 0)
    red = services.colourmap(X, colors=[1, 0, 0] * 2)
    assert_close(red, np.broadcast_to(np.float32([1, 0, 0]), X.shape))


def test_a_table_of_objects_has_any_length(device):
    masks = np.stack([noise(20, 30, 1, np.float32, seed) > 0.8 for seed in range(2)])
    labels = np.stack([ndimage.label(mask)[0] for mask in masks]).astype(np.int32)
    areas = [np.bincount(each.ravel())[1:] for each in labels]
    regions = jitsvc.Services(device=device).regions
    assert_close(jitsvc.services.label(masks[0], connectivity=1, device=device), labels[0], 0)
    assert np.array_equal(regions(labels[0]).area, areas[0])
    assert regions(labels[0] * 0).area.shape == (0,)
    assert regions((labels[0] > 0).astype(np.int32)).area.shape == (1,)
    table = regions.batch(labels)
    assert np.array_equal(table.area, np.concatenate(areas))
    assert np.array_equal(regions.batch(jitsvc.Image(labels, "zyx")).area, table.area)
    assert np.array_equal(np.bincount(table.item), [len(each) for each in areas])
    assert {column.shape for column in table.values()} == {table.area.shape}


def test_a_kernel_from_text(device):
    warm = jitsvc.kernel(WARM, device=device)
    assert inspect.signature(warm).parameters["k"].default == 0.1
    broken = jitsvc.kernel(WARM.replace("p.x += k;", "\n\np.x += kk;\n"), device=device)
    error = refuses(r"warm\.cu.3", broken, X)
    assert error.status == "plugin" and "p.x += kk;" in str(error)
    for keys, k in ({"k": 0.25}, 0.25), ({}, 0.1), ({"k": np.array(0.5)}, 0.5):
        for x in X, 1 - X:
            assert_close(warm(x, **keys), x + np.float32([k, 0, 0]))
            assert_close(warm(x, out=np.empty_like(x), **keys), x + np.float32([k, 0, 0]))
    p = jitsvc.Pipeline(warm.step(k=0.25), warm.step(k=0.5), "grey", device=device)
    assert_close(p(X), X.mean(2) + np.float32(0.25))
    assert [stage.steps for stage in p.stages(X)] == [["warm", "warm2", "grey"]]
    assert "warm + warm2 + grey" in p._repr_html_() and "warm + warm2 + grey" in repr(p)
    refuses("two services", jitsvc.Pipeline, warm, broken)


def test_a_global_kernel_and_one_without_input(device):
    source = """
        __global__ void axpy(const float *x, const float *y, float *z, float a, int n)
        {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n)
                z[i] = a * x[i] + y[i];
        }"""
    x = np.arange(300, dtype=np.float32)
    axpy = jitsvc.kernel(source, block=64, device=device)
    assert_close(axpy(x, x[::-1], a=2), 2 * x + x[::-1])
    refuses("blok", jitsvc.kernel, source, blok=64)

    manifest = "[plugin]\nkind = kernel\n[output z]\ntype = i32\nshape = 4\n"
    manifest += "[pass ramp]\nblock = 4\ngrid = 1\nargs = z\n"
    source = "__global__ void ramp(int *z) { z[threadIdx.x] = threadIdx.x; }"
    ramp = jitsvc.kernel(source, name="ramp", manifest=manifest, device=device)
    assert list(ramp()) == [0, 1, 2, 3]


def test_every_failure_is_an_error(device):
    p, dim = jitsvc.Pipeline("dim:factor=0.5", device=device), jitsvc.Services(device=device).dim
    refuses("did you mean", jitsvc.Pipeline, "blurr", device=device)
    refuses("expected auto, cpu", jitsvc.Pipeline, "dim", device="gpu")
    refuses("expected text", jitsvc.Pipeline, 3)
    refuses("NUL", jitsvc.Pipeline, "dim\0", device=device)
    refuses("missing.ini", jitsvc.Pipeline.load, "missing.ini", device=device)
    refuses("got None", jitsvc.Pipeline.load, None)
    refuses("got None", jitsvc.Pipeline.parse, None)
    refuses("got None", jitsvc.Pipeline, "dim", plugins=[None])
    refuses("batch_size", jitsvc.Loader, [], p, np.array([1, 2]))
    for wrong in None, "a.png", [1, 2], np.ma.masked_less(X, 0.5), np.array(["a"]), X[0, 0]:
        refuses(".", p, wrong)
    refuses("dimensions", p, np.zeros((1,) * 9, np.float32))
    assert refuses("expected a", p, X, out=X[1:].copy()).status == "shape"
    refuses("read-only", p, X, out=np.broadcast_to(X, X.shape))
    refuses("axes", p, X, axes="q")
    refuses("no items", p.batch, X[:0])
    refuses("factr", dim, X, factr=1)
    refuses("factor", dim, X, factor=object())
    refuses("factor", dim, X, factor=float("nan"))
    refuses("no array", dim)
    refuses("only in a batch", jitsvc.services.patches, X, size=4, device=device)
    y = p(Foreign(X))
    p.close()
    refuses("closed", p, X)
    del p
    gc.collect()
    jitsvc.trim()
    assert_close(np.asarray(y), X * 0.5)


def test_no_plugin_folder_is_not_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "warm.cu").write_text(WARM)
    monkeypatch.chdir(tmp_path)
    assert jitsvc.Pipeline("warm", plugins=".", device="cpu").steps == ["warm"]
    refuses("unknown service", jitsvc.Pipeline, "warm", plugins=None, device="cpu")
    assert "warm" not in dir(jitsvc.Services(plugins=None))


def test_threads_share_a_pipeline_that_is_closed_under_them(device):
    p = jitsvc.Pipeline("dim:factor=0.5", device=device)

    def work(n):
        if n == 300:
            p.close()
        try:
            assert_close(p(X * n), X * n * 0.5)
        except jitsvc.Error as error:
            assert "closed" in str(error)
            return False
        return True

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        worked = list(threads.map(work, range(400)))
    assert sum(worked) > 250 and not worked[-1]


def test_calls_leak_nothing_and_a_fork_is_told_to_spawn(tmp_path):
    script = """if True:
        import os, numpy as np, jitsvc
        X = np.ones((12, 17, 3), np.float32)
        class Foreign:
            __dlpack__, __dlpack_device__ = X.__dlpack__, X.__dlpack_device__
        same = jitsvc.kernel("__device__ float4 same(float4 p) { return p; }")
        if os.fork() == 0:  # defining a kernel leaves no runtime open
            os._exit(jitsvc.Pipeline(same, device="cpu").steps != ["same"])
        assert os.wait()[1] == 0
        p = jitsvc.Pipeline("dim:factor=0.5", device="cpu")
        def pages_after(count):
            for n in range(count):
                p(X, values={"dim.factor": n % 30 / 300})
                np.from_dlpack(p(Foreign()))
                p(Foreign()).__dlpack__()
            return int(open("/proc/self/statm").read().split()[1])
        before = pages_after(100)
        print(pages_after(1000) - before, flush=True)
        epoch = iter(jitsvc.Loader([jitsvc.encode(X, "npy")] * 9, p, prefetch=1))
        next(epoch)
        if os.fork() == 0:
            for call in lambda: p(X), lambda: list(epoch):
                try:
                    call()
                except jitsvc.Error as error:
                    print(error, flush=True)
            raise SystemExit
        assert os.wait()[1] == 0
    """
    pages, *messages = run_script(script, tmp_path).splitlines()
    assert int(pages) < 100  # one lost result in each round would be 600
    assert ["spawn" in message for message in messages] == [True, True]


def test_a_missing_compiler_is_named(tmp_path):
    script = """if True:
        import numpy, jitsvc
        assert jitsvc.read(jitsvc.encode(numpy.eye(3), "npy")).shape == (3, 3)
        try:
            jitsvc.services.invert(numpy.zeros((2, 2), "uint8"), device="cpu")
        except jitsvc.Error as error:
            print(error)
    """
    assert "install g++" in run_script(script, tmp_path, PATH=str(tmp_path), JITSVC_CXX="")
