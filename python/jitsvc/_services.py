"""Services as functions, with the signatures and help of their manifests."""

import inspect
import keyword
import math
import os
import textwrap
from typing import Any

import numpy as np

from . import _library as lib
from ._array import Image
from ._job import Recipe, Runner, Shortcuts
from ._library import Error
from ._pipeline import Step, request_of, run_batch
from ._runtime import SHIPPED, Plugins, Source, catalog_of_text, check_device
from ._values import Value, value_of, values_of

KEPT_PIPELINES = 64
Parameter = inspect.Parameter
_OPTIONS = ("out", "axes", "dtype", "out_axes", "device")
_LAUNCH_KEYS = ("block", "grid", "shared", "out_channels", "out_shape", "include", "define")
_UNCHANGING = (float, int, bool, str)
_UNREAD = np.zeros(1, np.float32)  # for a service that has no input
_ANNOTATIONS: dict[str, type] = {"float": float, "double": float, "bool": bool}
_ANNOTATIONS |= dict.fromkeys(["int", "unsigned", "i64"], int)
_ANNOTATIONS |= dict.fromkeys(["enum", "function", "code"], str)


def _text(value: bytes | None) -> str:
    return os.fsdecode(value or b"")


def _identifier(name: bytes) -> str:
    word = _text(name).replace("-", "_")
    return word + "_" if keyword.iskeyword(word) else word


def _default(param: lib.Param) -> Any:
    """None stands for one that depends on the input."""
    kind = _text(param.type)
    if param.default_text is None:
        return Parameter.empty
    if not param.default_numbers:
        return _text(param.default_text) if kind in ("function", "code") else None
    numbers = [float(f"{number:.15g}") for number in param.default_numbers[: param.number_count]]
    if kind == "enum":
        return lib.listed(param.choices)[int(numbers[0])]
    return _ANNOTATIONS[kind](numbers[0]) if kind in _ANNOTATIONS else tuple(numbers)


def _entry(name: bytes, facts: list[str], help: bytes) -> str:
    head = f"{_identifier(name)} : {', '.join(filter(None, facts))}"
    return "\n".join([head, *textwrap.wrap(_text(help), 88, **_INDENTED)])


_INDENTED: dict[str, Any] = {"initial_indent": "    ", "subsequent_indent": "    "}


def _port_entry(port: lib.Port) -> str:
    shape = f"shape ({_text(port.shape)})" if port.shape else ""
    return _entry(port.name, [_text(port.type), shape, "optional" * port.optional], port.help)


def _param_entry(param: lib.Param) -> str:
    facts = [
        " or ".join(lib.listed(param.choices)) or _text(param.type),
        f"at least {param.min:g}" if math.isfinite(param.min) else "",
        f"at most {param.max:g}" if math.isfinite(param.max) else "",
        f"in {_text(param.unit)}" if param.unit else "",
        f"default {_text(param.default_text)}" if param.default_text else "",
    ]
    return _entry(param.name, facts, param.help)


def _docstring(info: lib.ServiceInfo) -> str:
    given = [*map(_port_entry, lib.listed(info.input_ports))]
    given += map(_param_entry, lib.listed(info.params))
    parts = [
        _text(info.description),
        textwrap.fill(_text(info.help), 88),
        "\n".join(["Parameters", "----------", *given]),
        "\n".join(["Returns", "-------", *map(_port_entry, lib.listed(info.output_ports))]),
    ]
    return "\n\n".join(filter(None, parts))


def _signature(info: lib.ServiceInfo) -> inspect.Signature:
    parameters: list[Parameter] = []
    for port in lib.listed(info.input_ports):
        late = any(p.default is None for p in parameters)
        kind = Parameter.KEYWORD_ONLY if late else Parameter.POSITIONAL_OR_KEYWORD
        default = None if port.optional else Parameter.empty
        parameters.append(Parameter(_identifier(port.name), kind, default=default))
    for param in lib.listed(info.params):
        annotation = _ANNOTATIONS.get(_text(param.type), Parameter.empty)
        name, default = _identifier(param.name), _default(param)
        parameters.append(
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    for name in [name for name in _OPTIONS if all(p.name != name for p in parameters)]:
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None))
    return inspect.Signature(parameters)


class Service:
    """A service as a function. `out`, `axes`, `dtype` and `out_axes` are as for a Pipeline."""

    __module__ = "jitsvc"

    def __init__(self, plugins: Plugins, name: str, device: str = "auto") -> None:
        held = plugins.catalog()
        offered = lib.listed(held.read_as(lib.Catalog).services)
        info = next(service for service in offered if _text(service.name) == name)
        if info.problem:
            raise Error(_text(info.problem), "plugin")
        self.__name__ = self.__qualname__ = name
        self.__doc__ = _docstring(info)
        self.__signature__ = _signature(info)
        self._plugins, self._device, self._path = plugins, device, _text(info.path)
        self._inputs = [_identifier(port.name) for port in lib.listed(info.input_ports)]
        named = lib.listed(info.input_ports) + lib.listed(info.params)
        self._keys = {_identifier(each.name): _text(each.name) for each in named}
        params = lib.listed(info.params)
        lists = [_identifier(param.name) for param in params if param.type == b"float[]"]
        self._file_keys = {*self._inputs, *lists}  # whose text may name a file
        self._has_out = "out" not in self._keys
        self._runners: dict[Any, Runner] = {}
        self._shortcuts = Shortcuts()

    def __reduce__(self) -> Any:
        return Service, (self._plugins, self.__name__, self._device)

    def __repr__(self) -> str:
        return f"<jitsvc.Service {self.__name__}{self.__signature__}>"

    def __get__(self, instance: object, owner: type | None = None) -> "Service":
        return self  # by which help() and editors take it for a function

    def _sort(self, keys: dict[str, Any]) -> tuple[tuple[Value, ...], dict[str, Any]]:
        """Into values and arrays. The service itself refuses a key that it lacks."""
        values, arrays = [], {}
        for word, value in keys.items():
            key = self._keys.get(word, word)
            if word in self._inputs and not isinstance(value, str | os.PathLike | None):
                arrays[key] = value
            elif value is not None:
                values.append(value_of(key, value))
        return tuple(values), arrays

    def _bind(self, given: tuple[Any, ...], keys: dict[str, Any]) -> tuple[Any, ...]:
        if len(given) > max(len(self._inputs), 1):
            raise Error(f"got {len(given)} arrays, expected {self.__name__}{self.__signature__}")
        for name, x in zip(self._inputs, given):  # noqa: B905
            if name in keys:
                raise Error(f"{self.__name__}: {name} is given twice")
            keys[name] = x
        x = keys.pop(self._inputs[0], None) if self._inputs else given[0] if given else _UNREAD
        if x is None:
            raise Error(f"got no array, expected {self.__name__}{self.__signature__}")
        out, axes, dtype, out_axes, device = (
            [None if name in self._keys else keys.pop(name, None) for name in _OPTIONS]
            if not keys.keys() <= self._keys.keys()
            else [None] * 5
        )
        own_axes = keys.get("axes")  # as in label(volume, axes="zyx")
        if isinstance(own_axes, str) and len(own_axes) == getattr(x, "ndim", 0) > 2:
            axes = own_axes if "z" in own_axes else None
        values, arrays = self._sort(keys)
        # Calls share a pipeline only if they set the same keys, so none sees another's value; and
        # only if they make the same choices, which may decide what results there are.
        named = [value[:2] if isinstance(value[1], str) else value[:1] for value in values]
        # A pipeline reads its files once, so a file that has changed needs another.
        files = [keys[word] for word in self._file_keys.intersection(keys)]
        stamps = [_file_stamp(file) for file in files if isinstance(file, str | os.PathLike)]
        key = (str(device), *arrays, *named, *stamps)
        runner = self._runners.get(key)
        if runner is None:
            if len(self._runners) >= KEPT_PIPELINES:
                self._runners = {}
            step = self.__name__ + "".join(f":{k}=@{n}" for n, k in enumerate(arrays, 1))
            where = check_device(self._device if device is None else device)
            runner = Runner(Recipe(self._plugins, where, (step,), values))
        return key, runner, x, list(arrays.values()), axes, request_of(values, dtype, out_axes), out

    def __call__(self, /, *given: Any, **keys: Any) -> Any:
        out = keys.get("out") if self._has_out else None
        token = tuple(keys.items() if out is None else [i for i in keys.items() if i[0] != "out"])
        if len(given) == 1 and (y := self._shortcuts.run(given[0], token, out)) is not None:
            return y
        # A file, or a value that can change in place, cannot be told from what it was.
        plain = len(given) == 1 and all(
            value is None or (type(value) in _UNCHANGING and word not in self._file_keys)
            for word, value in token
        )
        key, runner, x, others, axes, request, out = self._bind(given, keys)
        arrays = [x if axes is None else Image(x, axes), *others]
        result = runner.call(arrays, request, out, self._shortcuts if plain else None, token)
        self._runners[key] = runner  # only now, since it keeps the values that it was opened with
        return result

    def batch(self, /, *given: Any, **keys: Any) -> Any:
        """Runs on every item of the first array, as `Pipeline.batch` does."""
        each = () if "each" in self._keys else values_of(keys.pop("each", None), each=True)
        for word, numbers, _, items in each:  # the pipeline opens with the first item's
            keys[word] = numbers[: len(numbers) // items]
        key, runner, x, others, axes, request, out = self._bind(given, keys)
        each = tuple((self._keys.get(value[0], value[0]), *value[1:]) for value in each)
        shared = [value for value in request.values if all(value[0] != e[0] for e in each)]
        result = run_batch(runner, x, others, axes, request._replace(values=(*shared, *each)), out)
        self._runners[key] = runner
        return result

    def step(self, /, **keys: Any) -> Step:
        """The service with these keys, as a step of a Pipeline."""
        values, arrays = self._sort(keys)
        source = self._plugins.sources[0] if self._plugins.sources else None
        folders = tuple(self._plugins.folders)
        return Step(self.__name__, values, tuple(arrays.items()), source, folders, self._path)


def _file_stamp(path: Any) -> tuple[int, ...]:
    try:
        info = os.stat(path)
    except (OSError, ValueError):
        return ()
    return info.st_dev, info.st_ino, info.st_size, info.st_mtime_ns


def _respellings(name: str) -> list[str]:
    pairs = [("gray", "grey"), ("color", "colour"), ("center", "centre")]
    return [name.replace(a, b) for pair in pairs for a, b in (pair, pair[::-1])]


class NoService(Error, AttributeError):
    pass


class Services:
    """The services of the shipped plugins, of JITSVC_PLUGIN_PATH and of these folders."""

    __module__ = "jitsvc"

    def __init__(self, plugins: Any = (), device: Any = "auto") -> None:
        folders = lib.several(plugins or ())
        self._plugins = Plugins(folders) if folders else SHIPPED
        self._device = check_device(device)

    def _names(self) -> dict[str, str]:
        return {_identifier(os.fsencode(name)): name for name in self._plugins.manifest_paths()}

    def __dir__(self) -> list[str]:
        return list(self._names())

    def __getattr__(self, name: str) -> Service:
        if name.startswith("_"):
            raise AttributeError(name)
        names = self._names()
        name = next((n for n in (name, *_respellings(name)) if n in names), name)
        if name not in names:
            import difflib

            near = "".join(
                f"; did you mean '{n}'?" for n in difflib.get_close_matches(name, names, 1)
            )
            raise NoService(f"no service is called '{name}'{near}", "not_found")
        service = self.__dict__[name] = Service(self._plugins, names[name], self._device)
        return service


def kernel(
    source: str,
    *,
    entry: str | None = None,
    name: str | None = None,
    manifest: str | None = None,
    device: Any = "auto",
    **launch: Any,
) -> Service:
    """A function from CUDA text: a pixel or sample function, or a `__global__` kernel.

    Its inputs, parameters and defaults are those of the declaration, unless the text of a
    `manifest` is given, with a `name`. `entry` picks one function of several. `launch` has the
    keys that settle what cannot be inferred, such as block=256. It is compiled at its first call.
    """
    if not isinstance(source, str) or (manifest is not None and (name is None or entry or launch)):
        raise Error("expected CUDA source as a str; manifest= needs name=, and allows no other key")
    if unknown := launch.keys() - set(_LAUNCH_KEYS):
        raise Error(f"kernel() has no key {min(unknown)!r}, expected {', '.join(_LAUNCH_KEYS)}")
    for key, value in launch.items():
        entry = f"{entry or ''}:{key}={', '.join(map(str, lib.several(value)))}"
    held = catalog_of_text(source, name, manifest, entry)
    info = held.read_as(lib.Catalog).services[0].contents
    made = Source(_text(info.name), _text(info.manifest), source)
    return Service(Plugins(sources=[made], alone=True), made.name, check_device(device))
