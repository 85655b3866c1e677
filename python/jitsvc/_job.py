"""Calling a pipeline on arrays.

All that follows from the arrays' layouts is worked out once, into a Job: its buffers, its values
and the shapes of its results. A later call with the same layouts only puts addresses and a stream
into it. A thread takes the job out of the cache while it runs, so that no two share one. The job of
the commonest call, with one array in and one out, is kept among its caller's Shortcuts instead.
"""

import ctypes
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _library as lib
from ._array import Array, Form, Image, check_axes, form_of_picture, has_lone_channel
from ._frameworks import (
    DIRECT,
    NUMPY,
    OWN,
    Framework,
    Layout,
    Maker,
    common_gpu,
    fill,
    find,
    framework_of,
    gpu_of,
    type_code,
)
from ._library import Error, Handle, c
from ._runtime import CPU, Plugins, Runtime
from ._values import Value, pack

KEPT_JOBS = 256
_run = c.jitsvc_pipeline_run


class Results(dict[str, Any]):
    """Several results by name, also as attributes. `pandas.DataFrame` takes a table of them."""

    __module__ = "jitsvc"

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"no result is called {name!r}; there are {', '.join(self)}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


class Recipe(NamedTuple):
    plugins: Plugins
    device: str
    steps: tuple[str, ...] = ()
    values: tuple[Value, ...] = ()
    input_names: tuple[str, ...] = ()
    file: str | None = None
    text: str | None = None


class Opened(Handle):
    """A recipe on one device."""

    def __init__(self, recipe: Recipe, runtime: Runtime) -> None:
        options = lib.PipelineOptions(
            file=lib.text(recipe.file),
            text=lib.text(recipe.text),
            steps=lib.texts(recipe.steps),
            values=pack(recipe.values),
            value_count=len(recipe.values),
            input_names=lib.texts(recipe.input_names),
        )
        given = (runtime, ctypes.byref(options))
        super().__init__(c.jitsvc_pipeline_open, c.jitsvc_pipeline_close, *given)
        self.runtime = runtime
        held = self.describe(None)
        info = held.read_as(lib.PipelineInfo)
        self.inputs: list[str] = lib.listed(info.inputs)
        self.outputs: list[str] = lib.listed(info.outputs)
        self.columns: list[str] = lib.listed(info.columns)
        self.scalars: list[str] = lib.listed(info.scalars)
        self.results = self.outputs + self.columns
        if self.results[1:] == ["count"] == self.scalars and not (recipe.file or recipe.text):
            del self.results[1]  # labels come alone; the greatest is their count
        self.steps = [os.fsdecode(step.name) for step in lib.listed(info.steps)]
        self.takes_image = bool(info.takes_image)

    def describe(self, example: Any) -> Handle:
        return Handle(c.jitsvc_pipeline_describe, c.jitsvc_pipeline_info_free, self, example)

    def form_of(self, layout: Layout, batch: bool = False) -> Form:
        """An array is taken as a .npy file would be, but may also have its channels first."""
        form = layout[5]
        if not form or form == Form():
            form = form_of_picture(layout[2][batch:]) if self.takes_image else Form()
        return form._replace(axes="n" + form.axes) if batch and "n" not in form.axes else form


class Request(NamedTuple):
    """What a call asks for, apart from its arrays."""

    values: tuple[Value, ...] = ()
    dtype: Any = None
    out_axes: str = ""
    batch: bool = False  # the first input has a leading axis of items
    item_count: int = 0  # or there are so many sets of inputs
    out_names: tuple[str, ...] = ()  # of the results that the caller has arrays for
    own: bool = False  # results are Arrays, which keep their form, whatever the input's framework


class Ragged(Exception):
    """The items of a batch have results that cannot be stacked."""


def ask(b: lib.Buffer, dtype: Any, axes: str, bgr: bool = False) -> None:
    """Has a result made in that type and order, where it is an image."""
    b.type = 0 if dtype is None else type_code(dtype)
    b.axes = check_axes(axes).encode()
    b.pixels = (
        lib.BGR if bgr else lib.RGB if lib.TYPES[b.type] in ("float16", "int8") else lib.ARRAY
    )


def _has_colours(result: lib.Buffer, image: lib.Buffer) -> bool:
    """An image, or the array of its input's shape that a kernel on plain pointers writes."""
    is_alike = result.shape[: result.rank][-3:] == image.shape[: image.rank][-3:]
    is_real = not lib.TYPES[result.type].startswith("complex")
    return result.pixels == lib.RGB or (result.pixels == lib.ARRAY and is_alike and is_real)


class Job:
    def __init__(
        self, pipeline: Opened, framework: Framework, layouts: list[Layout], request: Request
    ) -> None:
        """`layouts` are those of the inputs, and then of the arrays for `request.out_names`."""
        self.pipeline, self.framework = pipeline, OWN if request.own else framework
        self.names = pipeline.results
        self.waits = any(layout[0].waits and gpu_of(layout) != CPU for layout in layouts)
        self.failure = lib.Failure()
        count = len(layouts) - len(request.out_names)
        inputs, outputs = (lib.Buffer * count)(), (lib.Buffer * len(self.names))()
        self.job = lib.Job(
            inputs=inputs,
            input_count=count // max(request.item_count, 1),
            outputs=outputs,
            output_count=len(outputs),
            values=pack(request.values),
            value_count=len(request.values),
            item_count=request.item_count,
        )
        self.arguments = (
            pipeline._as_parameter_,
            ctypes.byref(self.job),
            ctypes.byref(self.failure),
        )
        for index, b in enumerate(inputs):
            fill(b, layouts[index], pipeline.form_of(layouts[index], request.batch and index == 0))
        self.given = list(inputs)  # the buffers that get a call's addresses
        self.outputs = list(outputs)
        self._prepare(request, dict(zip(request.out_names, layouts[count:], strict=True)))
        self.gpu = gpu_of(layouts[0])
        item_shape = layouts[0][2][request.batch :]
        self.keeps_lone_channel = item_shape[2:] == (1,)
        self.plans = [self._plan(*pair) for pair in zip(self.names, self.outputs, strict=True)]
        for name, layout in zip(request.out_names, layouts[count:], strict=True):
            self._aim(self.names.index(name), layout)
        if pipeline.runtime.gpu == CPU:  # whose kernels then use the arrays where they are
            made = [b for b, plan in zip(self.outputs, self.plans, strict=True) if plan[1]]
            for b in self.given + made:
                b.memory = lib.DEVICE
        self.asked = [bytes(b) for b in self.outputs]

    def _prepare(self, request: Request, out: dict[str, Layout]) -> None:
        if unknown := out.keys() - self.names:
            raise Error(f"out has {min(unknown)!r}, expected {', '.join(self.names)}", "not_found")
        free = []  # the results whose order of colours the caller has not chosen
        for name, b in zip(self.names, self.outputs, strict=True):
            b.size = ctypes.sizeof(b)
            form = out[name][5] if name in out else None
            if name in out:
                is_bgr = bool(form and form.pixels == lib.BGR)
                ask(b, out[name][4], form.axes if form else request.out_axes, is_bgr)
                if request.dtype is not None and type_code(request.dtype) != b.type:
                    raise Error(
                        f"dtype is {request.dtype}, but out is {lib.TYPES[b.type]}", "shape"
                    )
            elif name not in self.pipeline.columns and name not in self.pipeline.scalars:
                ask(b, request.dtype, request.out_axes)
            if not form and name not in self.pipeline.columns:
                free.append(b)
        stacks = bool(request.item_count and not out)
        self._describe_outputs(stacks)
        # Only now is it known which results are pictures. They keep the input's order of colours.
        first = self.given[0]
        if pictures := [b for b in free if first.pixels == lib.BGR and _has_colours(b, first)]:
            for b in pictures:
                b.pixels = lib.BGR
            self._describe_outputs(stacks)
        varies = any(-1 in b.shape[: b.rank] for b in self.outputs)
        if varies and (request.batch or request.item_count) and not out:
            raise Ragged

    def _describe_outputs(self, may_be_ragged: bool) -> None:
        try:
            lib.call(c.jitsvc_pipeline_prepare, *self.arguments[:2])
        except Error as error:
            if may_be_ragged and "cannot be stacked" in str(error):
                raise Ragged from None
            raise self.pipeline.runtime.explain(error) from None

    def _rank(self, name: str, b: lib.Buffer) -> int:
        """A measured number has no dimension, and a grey image two unless the input had three."""
        flat = has_lone_channel(b) and not self.keeps_lone_channel
        return int(b.rank) - (flat or name in self.pipeline.scalars)

    def _plan(self, name: str, b: lib.Buffer) -> tuple[Framework | None, Maker | None]:
        """Whose array a result is, and how it is made; measurements are NumPy's."""
        shape = tuple(b.shape[: b.rank])
        varies, scalar = -1 in shape, name in self.pipeline.scalars
        measured = name in self.pipeline.columns or (
            len(self.names) > 1 and (scalar or (varies and b.rank == 1))
        )
        framework, gpu = (NUMPY, CPU) if measured else (self.framework, self.gpu)
        b.memory = lib.HOST if gpu == CPU else lib.DEVICE
        if varies:
            return framework, None
        form = Form() if measured or scalar else Form.of(b)
        return framework, framework.maker(
            shape[: self._rank(name, b)], lib.TYPES[b.type], gpu, form
        )

    def _aim(self, index: int, layout: Layout) -> None:
        b = self.outputs[index]
        wanted = tuple(b.shape[: b.rank])
        if -1 in wanted:
            raise Error(
                f"the size of {self.names[index]} depends on the data, so out= cannot be used"
            )
        fill(b, layout, Form(b.pixels, b.axes.decode()))
        if self.names[index] in self.pipeline.scalars and b.rank == len(wanted) - 1:
            b.shape[b.rank] = 1
            b.rank += 1
        self.given.append(b)
        self.plans[index] = (None, None)

    def run(self, addresses: Sequence[int], stream: int) -> list[Any]:
        """Gives each result, or None for one that went into the caller's array."""
        for b, address in zip(self.given, addresses):  # noqa: B905
            b.data = address
        results, allocates = [], False
        for b, (framework, make) in zip(self.outputs, self.plans):  # noqa: B905
            result = None
            if make:
                result, b.data = make()
            elif framework:
                allocates = True
            results.append(result)
        self.job.stream = stream
        if _run(*self.arguments):
            raise self.failure.error()
        if allocates:
            self._adopt(results)
        elif self.waits:
            lib.call(c.jitsvc_device_wait, self.pipeline.runtime, 0)
        lib.say_warnings()
        return results

    def _adopt(self, results: list[Any]) -> None:
        """Hands over what the library has allocated."""
        for index, (framework, make) in enumerate(self.plans):
            if make or not framework:
                continue
            b = self.outputs[index]
            b.rank = self._rank(self.names[index], b)
            array = Array(b, self.pipeline.runtime)
            ctypes.memmove(ctypes.byref(b), self.asked[index], ctypes.sizeof(b))
            if self.waits or framework is not OWN:
                # Its new owner may use it on any stream. This waits for ours.
                array._use_on(lib.OWN_STREAM)
            results[index] = framework.adopt(array)


class Shortcuts(dict[Any, list[Job]]):
    """Idle jobs, by the layouts of `x` and `out` and by a token for all else in the call."""

    def run(self, x: Any, token: Any, out: Any) -> Any:
        """Gives None unless it has a job for the call."""
        framework = DIRECT.get(type(x))
        if framework is None:
            return None
        address, layout, _kept = framework.find(x)
        out_layout = None
        if out is not None:
            if type(out) is not type(x):
                return None
            framework.check_writable(out)
            to, out_layout, _ = framework.find(out)
        try:
            idle = self[layout, out_layout, token]
            job = idle.pop()
        except (LookupError, TypeError):  # the token may not even have a hash
            return None
        if out is None:
            out, to = job.plans[0][1]()  # type: ignore[misc]
        job.given[0].data = address
        job.outputs[0].data = to
        if job.gpu != CPU:
            job.job.stream = framework.stream(job.gpu)
        if _run(*job.arguments):
            raise job.failure.error()
        idle.append(job)
        if lib.unsaid:
            lib.say_warnings()
        return out

    def keep(self, job: Job, x: Any, layouts: Sequence[Layout], token: Any, out: Any) -> bool:
        """Takes a job that has run, if it is of the kind that run() can repeat."""
        made = job.plans[0][1] is not None if out is None else type(out) is type(x)
        alone = len(job.names) == 1 and len(layouts) == 1 + (out is not None)
        if (
            type(x) not in DIRECT
            or not (made and alone)
            or job.pipeline.columns
            or job.pipeline.scalars
        ):
            return False
        if len(self) >= KEPT_JOBS:
            self.clear()
        self.setdefault((layouts[0], None if out is None else layouts[1], token), []).append(job)
        return True


class Runner:
    """A recipe, on whichever devices its arrays come from."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._opened: dict[int, Opened] = {}
        self._jobs: dict[Any, Job] = {}
        self.shortcuts = Shortcuts()

    def __reduce__(self) -> Any:
        return Runner, (self.recipe,)

    def opened(self, gpu: int = CPU) -> Opened:
        if gpu not in self._opened:
            runtime = self.recipe.plugins.runtime(self.recipe.device, gpu)
            same = [p for p in list(self._opened.values()) if p.runtime is runtime]
            self._opened[gpu] = same[0] if same else Opened(self.recipe, runtime)
        return self._opened[gpu]

    def call(
        self,
        arrays: Sequence[Any],
        request: Request,
        out: Any = None,
        shortcuts: Shortcuts | None = None,
        token: Any = None,
    ) -> Any:
        first = arrays[0]
        framework = framework_of(first)
        found = [find(first, framework)]
        gpu = gpu_of(found[0][1])
        stream = 0 if gpu == CPU else framework.stream(gpu)
        names: tuple[str, ...] = ()
        if out is not None:
            named = out if isinstance(out, dict) else {self.opened(gpu).results[0]: out}
            for y in named.values():
                framework_of(y).check_writable(y.data if type(y) is Image else y)
            names = tuple(named)
            arrays = (*arrays, *named.values())
        for x in arrays[1:]:
            found.append(find(x, framework, stream))
        addresses, layouts, _kept = zip(*found)  # noqa: B905
        key = (framework, layouts, request, names)
        job = self._jobs.pop(key, None)
        if job is None:
            request = request._replace(out_names=names)
            job = Job(self.opened(common_gpu(list(layouts))), framework, list(layouts), request)
            if len(self._jobs) >= KEPT_JOBS:
                self._jobs = {}
        results = job.run(addresses, stream)
        if shortcuts is None or not shortcuts.keep(job, first, layouts, token, out):
            self._jobs[key] = job
        if out is not None:
            results = [named.get(name, y) for name, y in zip(job.names, results, strict=True)]
        if len(results) == 1 and not job.pipeline.columns:
            return _unwrap(results[0]) if job.pipeline.scalars else results[0]
        return Results(zip(job.names, map(_unwrap, results), strict=True))


def _unwrap(result: Any) -> Any:
    return result[()] if type(result) is np.ndarray and result.ndim == 0 else result
