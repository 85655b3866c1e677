"""Steps that run together, on arrays or over files."""

import ctypes
import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from . import _library as lib
from ._array import Array, Image, check_axes
from ._batch import Batch, Progress
from ._frameworks import fill, layout_of, type_code
from ._job import Ragged, Recipe, Request, Results, Runner
from ._library import Error, PathLike
from ._runtime import SHIPPED, Plugins, Source, check_device
from ._values import Value, values_of

Paths = PathLike | Iterable[PathLike]
_PLAIN = Request()


class Step(NamedTuple):
    """A service with values for its keys, as `service.step(...)` gives it."""

    service: str
    values: tuple[Value, ...] = ()
    arrays: tuple[tuple[str, Any], ...] = ()
    source: Source | None = None  # of a kernel
    folders: tuple[str, ...] = ()  # of plugins, where the service was looked for
    path: str = ""  # of its manifest


@runtime_checkable
class MakesSteps(Protocol):
    """A service, which can stand for its step with no keys."""

    def step(self) -> Step: ...


class Stage(NamedTuple):
    """One pass over the data, with the steps that fuse into it."""

    steps: list[str]
    label: str
    kernels: int
    phase: int


def _step_name(text: str, earlier: list[str]) -> str:
    """The name that the library will give the step: blur, then blur2 and so on."""
    stem = text.partition(":")[0].strip()
    if stem.endswith((".cu", ".cuh")):
        stem = re.sub(r"[^\w-]", "_", os.path.splitext(os.path.basename(stem))[0], flags=re.ASCII)
    taken = {name.lower() for name in ("input", *earlier)}
    names = itertools.chain([stem], (f"{stem}{n}" for n in itertools.count(2)))
    return next(name for name in names if name.lower() not in taken)


def _plugins_for(steps: list[Step], folders: list[Any]) -> Plugins:
    """A pipeline knows services by name alone, so each step's must be the first of its name."""
    sources = {step.service: step.source for step in steps if step.source}
    folders = [*folders, *dict.fromkeys(folder for step in steps for folder in step.folders)]
    paths = Plugins(folders).manifest_paths() if steps and folders else {}
    for step in steps:
        found = os.path.realpath(paths.get(step.service, step.path))
        if sources.get(step.service) != step.source or not (
            step.source or found == os.path.realpath(step.path)
        ):
            raise Error(f"two services are called {step.service}; give one another name")
    return Plugins(folders, sources.values()) if folders or sources else SHIPPED


def request_of(values: tuple[Value, ...], dtype: Any, out_axes: str | None) -> Request:
    if not values and dtype is None and out_axes is None:
        return _PLAIN
    name = None if dtype is None else lib.TYPES[type_code(dtype)]
    return Request(values, name, check_axes(out_axes or ""))


def run_batch(
    runner: Runner, xs: Any, others: Sequence[Any], axes: str | None, request: Request, out: Any
) -> Any:
    """Stacks the results where they are alike, and otherwise runs each item by itself."""
    is_list = isinstance(xs, list | tuple)
    if len(xs) == 0 if is_list else getattr(xs, "shape", (1,))[:1] in ((), (0,)):
        raise Error("the batch has no items", "shape")
    own_axes = xs.form.axes if getattr(xs, "form", None) else ""
    if not axes and own_axes[:1] in ("t", "z", "c") and len(own_axes) == _rank(xs):
        axes = own_axes[1:]  # the items of a stack lie along its first axis
    item_axes = axes and check_axes(axes).removeprefix("n")
    items = [Image(x, item_axes) if item_axes else x for x in (xs if is_list else [xs])]
    arrays = [x for item in items for x in (item, *others)]
    try:
        count = len(items) if is_list else 0
        return runner.call(arrays, request._replace(batch=not is_list, item_count=count), out)
    except Ragged:
        each = list(items if is_list else _split(items[0]))
    results = []
    for index, item in enumerate(each):
        values = tuple(_value_of_item(value, index, len(each)) for value in request.values)
        extra = [list(_split(x))[index] if _has_items(x) else x for x in others]
        alone = request._replace(values=values, out_axes=request.out_axes.removeprefix("n"))
        try:
            results.append(runner.call([item, *extra], alone))
        except Error as error:
            raise Error(f"item {index}: {error}", error.status) from None
    return _one_table(results) or results


def _rank(x: Any) -> int:
    return len(layout_of(x)[2])


def _has_items(x: Any) -> bool:
    return isinstance(x, Image) and x.form.axes.startswith("n")


def _split(xs: Any) -> Iterable[Any]:
    if isinstance(xs, Array):
        return _split(xs.numpy())
    form = getattr(xs, "form", None)
    if not form:
        return xs
    data = xs.data if isinstance(xs, Image) else xs
    items = [Image(x) for x in (np.asarray(data) if isinstance(data, Array) else data)]
    for item in items:
        item.form = form._replace(axes=form.axes.removeprefix("n"))
    return items


def _value_of_item(value: Value, index: int, count: int) -> Value:
    name, content, _, items = value
    if items and items != count:
        raise Error(f"{name} has values for {items} items, and the batch has {count}", "shape")
    width = len(content) // max(items, 1)
    return (name, content[index * width : (index + 1) * width], 0, 0) if items else value


def _one_table(results: list[Any]) -> Results | None:
    """The items' tables one below another, with a column that says whose each row is."""
    lengths: list[int] = []
    for result in results:
        columns = result.values() if isinstance(result, Results) else [None]
        shapes = {x.shape if isinstance(x, np.ndarray) else () for x in columns}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            return None
        lengths += shape
    joined = {name: np.concatenate([result[name] for result in results]) for name in results[0]}
    return Results(item=np.repeat(np.arange(len(results)), lengths), **joined)


class Pipeline:
    """Steps that fuse into few kernels: `Pipeline("dim:factor=0.5", "blur:sigma=2")`.

    A step is text, as after the command line's -s, or what a service's `step()` gives. With
    `device` "auto" or "cuda", an array on a GPU is worked on where it is. `plugins` are folders,
    `inputs` names further arrays that steps take as @NAME, and `settings` are as for `set()`.
    Any number of threads may call one pipeline.
    """

    __module__ = "jitsvc"

    def __init__(
        self,
        *steps: str | Step | MakesSteps,
        device: Any = "auto",
        plugins: Paths = (),
        inputs: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        texts: list[str] = []
        values: list[Value] = []
        bound: dict[str, Any] = {}
        names: list[str] = []
        made = [given.step() if isinstance(given, MakesSteps) else given for given in steps]
        for step in made:
            if not isinstance(step, str | Step):
                raise Error(f"a step is {step!r:.80}, expected text or a service's step()")
            texts.append(step if isinstance(step, str) else step.service)
            names.append(name := _step_name(texts[-1], names))
            if isinstance(step, Step):
                values += [(f"{name}.{key}", *rest) for key, *rest in step.values]  # type: ignore[misc]
                for key, array in step.arrays:
                    bound[label := f"{name}_{key}".replace("-", "_")] = array
                    texts[-1] += f":{key}=@{label}"
        self._bound = list(bound.values())
        recipe = Recipe(
            _plugins_for([s for s in made if isinstance(s, Step)], lib.several(plugins or ())),
            check_device(device),
            tuple(texts),
            (*values, *values_of(settings)),
            (*lib.several(inputs or ()), *bound),
        )
        self._use(recipe)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        device: Any = "auto",
        plugins: Paths = (),
        inputs: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> "Pipeline":
        """The pipeline of an .ini file, or of a .jsb bundle."""
        file = lib.absolute_path(path)
        if file.lower().endswith(".jsb"):
            return cls._of(lib.several(plugins or ()), file, device, inputs, settings)
        return cls._of(lib.several(plugins or ()), None, device, inputs, settings, file=file)

    @classmethod
    def parse(
        cls,
        text: str,
        *,
        device: Any = "auto",
        plugins: Paths = (),
        inputs: Sequence[str] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> "Pipeline":
        """The pipeline that the text of an .ini file describes."""
        if text is None:
            raise Error("got None, expected the text of a pipeline")
        return cls._of(lib.several(plugins or ()), None, device, inputs, settings, text=text)

    @classmethod
    def _of(
        cls, folders: list[Any], bundle: Any, device: Any, inputs: Any, settings: Any, **source: Any
    ) -> "Pipeline":
        self = cls.__new__(cls)
        self._bound = []
        plugins = Plugins(folders, bundle=bundle) if folders or bundle else SHIPPED
        names = tuple(lib.several(inputs or ()))
        self._use(Recipe(plugins, check_device(device), (), values_of(settings), names, **source))
        return self

    def _use(self, recipe: Recipe) -> None:
        runner = Runner(recipe)
        names = runner.opened().inputs[1:]
        self._inputs = names[: len(names) - len(self._bound)]
        self._runner: Runner | None = runner

    def _open(self) -> Runner:
        runner = self._runner
        if runner is None:
            raise Error("the pipeline is closed")
        return runner

    def _others(self, given: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        rest = self._inputs[len(given) :]
        if len(given) > len(self._inputs) or named.keys() != set(rest):
            came = ", ".join([f"{1 + len(given)} arrays", *named])
            raise Error(f"the call has {came}, expected {', '.join(['input', *self._inputs])}")
        return [*given, *(named[name] for name in rest), *self._bound]

    def __call__(
        self,
        x: Any,
        /,
        *others: Any,
        out: Any = None,
        axes: str | None = None,
        dtype: Any = None,
        out_axes: str | None = None,
        values: Mapping[str, Any] | None = None,
        **inputs: Any,
    ) -> Any:
        """Runs on an array, and gives one of the same kind; or `Results`, if there are several.

        On a GPU the work goes into the caller's current stream. `out` is an array to fill, or a
        dict of them. `axes` names the dimensions of `x`, and `dtype` and `out_axes` say what to
        make. `values`, such as {"blur.sigma": 3}, hold for this call alone.
        """
        runner = self._runner or self._open()
        plain = not (others or inputs) and axes is dtype is out_axes is values is None
        if plain and (y := runner.shortcuts.run(x, None, out)) is not None:
            return y
        arrays = [x if axes is None else Image(x, axes), *self._others(others, inputs)]
        request = request_of(values_of(values), dtype, out_axes)
        return runner.call(arrays, request, out, runner.shortcuts if plain else None)

    def batch(
        self,
        xs: Any,
        /,
        *others: Any,
        out: Any = None,
        axes: str | None = None,
        dtype: Any = None,
        out_axes: str | None = None,
        values: Mapping[str, Any] | None = None,
        each: Mapping[str, Any] | None = None,
        **inputs: Any,
    ) -> Any:
        """Runs on every item along the first axis of `xs`, or of a list, and stacks the results.

        `each` has a value for every item: {"crop.left": [0, 8, 3]}. Results that differ in size
        come as a list, and tables as one table with the column "item".
        """
        request = request_of(values_of(values) + values_of(each, each=True), dtype, out_axes)
        return run_batch(self._open(), xs, self._others(others, inputs), axes, request, out)

    def set(self, settings: Mapping[str, Any]) -> None:
        """Changes keys for later calls, as --set does: {"blur.sigma": 3}. All or none are set."""
        recipe, added = self._open().recipe, values_of(settings)
        kept = [value for value in recipe.values if value[0] not in settings]
        self._use(recipe._replace(values=(*kept, *added)))

    def reload(self) -> None:
        """Reads the pipeline's file, its plugins and its reference files again."""
        recipe = self._open().recipe
        old = recipe.plugins
        self._use(recipe._replace(plugins=Plugins(old.folders, old.sources, old.bundle)))

    def run(
        self,
        inputs: Paths | None = None,
        output: PathLike | None = None,
        *,
        resume: bool = False,
        verify: bool = False,
        sync: bool = False,
        in_place: bool = False,
        exclude: Paths = (),
        root: PathLike | None = None,
        shard: tuple[int, int] | str | None = None,
        state: PathLike | None = None,
        report: PathLike | None = None,
        timeout: float = 0,
        max_pixels: int = 0,
        jobs: int = 0,
        progress: Callable[[Progress], Any] | None = None,
    ) -> Batch:
        """Starts `jitsvc run` over files, folders or globs; the options are the command line's.

        The Batch gives a Result for each input as it comes. One that fails does not stop the rest.
        `progress` is called with the counts while the batch is being read.
        """
        runner = self._open()
        if self._inputs or self._bound:
            raise Error(
                "a step takes an array, which a batch over files cannot supply; give it a file"
            )
        if not isinstance(timeout, int | float) or not (progress is None or callable(progress)):
            raise Error("expected a number of seconds for timeout, and a function for progress")
        options = lib.BatchOptions(
            inputs=lib.texts(inputs),
            output=lib.text(output),
            excludes=lib.texts(exclude),
            root=lib.text(root),
            shard=lib.text("/".join(map(str, shard)) if isinstance(shard, tuple) else shard),
            state_dir=lib.text(state),
            report_file=lib.text(report),
            timeout_seconds=timeout,
            max_pixels=lib.whole("max_pixels", max_pixels, most=2**63),
            jobs=lib.whole("jobs", jobs),
            flags=sum(bool(on) << bit for bit, on in enumerate((resume, verify, sync, in_place))),
            devices=lib.text(runner.recipe.device),
        )
        return Batch(runner.opened(), options, progress)

    @property
    def device(self) -> str:
        """Where arrays in host memory are worked on."""
        return self._open().opened().runtime.device

    @property
    def steps(self) -> list[str]:
        """The steps' names, as settings and values spell them."""
        return list(self._open().opened().steps)

    @property
    def outputs(self) -> list[str]:
        return list(self._open().opened().results)

    def stages(self, example: Any = None) -> list[Stage]:
        """What fuses into which kernel, for arrays like `example`. Nothing is compiled."""
        return self._describe(example)[0]

    def _describe(self, example: Any) -> tuple[list[Stage], str]:
        opened, b = self._open().opened(), lib.Buffer()
        if example is not None:
            layout = layout_of(example)
            fill(b, layout, opened.form_of(layout))
        held = opened.describe(None if example is None else ctypes.byref(b))
        info = held.read_as(lib.PipelineInfo)
        stages = [
            Stage(lib.listed(s.steps), os.fsdecode(s.label), s.kernel_count, s.phase)
            for s in lib.listed(info.stages)
        ]
        return stages, os.fsdecode(info.text)

    def __repr__(self) -> str:
        if self._runner is None:
            return "<jitsvc.Pipeline, closed>"
        return f"<jitsvc.Pipeline on {self.device}>\n{self._describe(None)[1]}".rstrip()

    def _repr_html_(self) -> str:
        import html

        stages = self.stages() if self._runner else []
        if not stages:
            return f"<pre>{html.escape(repr(self))}</pre>"
        rows = "".join(
            f'<tr><td>{number}</td><td style="text-align:left">{html.escape(stage.label)}</td>'
            f"<td>{stage.kernels}</td></tr>"
            for number, stage in enumerate(stages, 1)
        )
        head = "<tr><th>Stage</th><th>Steps that fuse</th><th>Kernels</th></tr>"
        return f"<table><caption>Pipeline on {self.device}</caption>{head}{rows}</table>"

    def close(self) -> None:
        """Lets go of it. Calls under way finish, and results stay valid."""
        self._runner = None

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
