"""Which runtime serves a call. Each has one device, and is opened when that is first used, so a
process that works on one GPU of several makes no context on the others."""

import ctypes
import os
import re
import sys
import threading
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import _library as lib
from ._library import Error, Handle, c

CPU = -1  # in place of a GPU's number
OPEN: "weakref.WeakSet[Runtime]" = weakref.WeakSet()


class Source(NamedTuple):
    """A plugin as text."""

    name: str
    manifest: str
    text: str


class Runtime(Handle):
    def __init__(self, plugins: "Plugins", devices: str) -> None:
        texts = [lib.PluginText(*map(lib.text, source)) for source in plugins.sources]
        options = lib.RuntimeOptions(
            devices=lib.text(devices),
            plugin_dirs=lib.texts(plugins.folders),
            bundle=lib.text(plugins.bundle),
            warn=lib.on_warning,
            plugins=(lib.PluginText * len(texts))(*texts),
            plugin_count=len(texts),
            only_given_plugins=plugins.alone and not os.environ.get("JITSVC_PLUGIN_PATH"),
        )
        super().__init__(c.jitsvc_runtime_open, c.jitsvc_runtime_close, ctypes.byref(options))
        self.device: str = c.jitsvc_device_name(self, 0).decode()
        self.gpu = CPU if self.device == "cpu" else int(self.device.partition(":")[2])
        self._texts = {source.name: source.text for source in plugins.sources}
        OPEN.add(self)

    def explain(self, error: Error) -> Error:
        """Adds the lines of a kernel that it is about, or how to name axes."""
        lines = []
        for line in str(error).split("\n"):
            place = re.search(r"([\w-]+)\.cu[:(](\d+)", line)
            source = self._texts.get(place[1], "").splitlines() if place else []
            lines.append(line)
            if place and 0 < int(place[2]) <= len(source):
                lines.append(f"{place[2]:>5} | {source[int(place[2]) - 1]}")
        hint = "; axes= names an array's dimensions" * bool(
            re.search("expected (an )?image", str(error))
        )
        return Error("\n".join(lines) + hint, error.status)


def catalog_of_text(
    text: str, name: str | None, manifest: str | None, entry: str | None = None
) -> Handle:
    """Describes that one service, without reading any folder of plugins."""
    options = lib.RuntimeOptions(devices=b"cpu", only_given_plugins=True)
    runtime = Handle(c.jitsvc_runtime_open, c.jitsvc_runtime_close, ctypes.byref(options))
    if manifest is None:
        given = map(lib.text, (text, entry, name))
        return Handle(c.jitsvc_runtime_add_source, c.jitsvc_catalog_free, runtime, *given)
    lib.call(c.jitsvc_runtime_add_plugin, runtime, *map(lib.text, (name, manifest, text)))
    return Handle(c.jitsvc_catalog_get, c.jitsvc_catalog_free, runtime)


def check_device(device: Any) -> str:
    name = "auto" if device is None else str(device)  # a torch.device is spelt alike
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise Error(f"the device is {device!r}, expected auto, cpu, cuda or cuda:N", "device")
    return name


def _current_gpu() -> int:
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


class Plugins:
    """A set of plugins, and the runtimes that have been opened with it."""

    def __init__(
        self,
        folders: Iterable[Any] = (),
        sources: Iterable[Source] = (),
        bundle: Any = None,
        alone: bool = False,
    ) -> None:
        """`alone` is for a kernel that runs by itself. The shipped plugins have no exports or
        constants that it could use, so they need not be read."""
        self.alone = alone
        self.folders = [lib.absolute_path(folder) for folder in folders]
        self.sources = list(sources)
        self.bundle = bundle and lib.absolute_path(bundle)
        self.runtimes: dict[str, Runtime] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> Any:
        given = (self.folders, self.sources, self.bundle, self.alone)
        return "SHIPPED" if self is SHIPPED else (Plugins, given)

    def catalog(self) -> Handle:
        """On the CPU, so that looking at a service makes no CUDA context."""
        if self.sources:
            name, manifest, text = self.sources[0]
            return catalog_of_text(text, name, manifest)
        return Handle(c.jitsvc_catalog_get, c.jitsvc_catalog_free, self.runtime("cpu"))

    def manifest_paths(self) -> dict[str, str]:
        """By the name of each service."""
        held = self.catalog()
        offered = lib.listed(held.read_as(lib.Catalog).services)
        return {os.fsdecode(service.name): os.fsdecode(service.path) for service in offered}

    def runtime(self, device: str, gpu: int = CPU) -> Runtime:
        """For data on that GPU, or in host memory."""
        if gpu != CPU and device not in ("auto", "cuda", f"cuda:{gpu}"):
            raise Error(f"the array is on cuda:{gpu}, expected {device}", "device")
        if gpu != CPU:
            return self._named(f"cuda:{gpu}")
        if device not in ("auto", "cuda"):
            return self._named(device)
        try:
            return self.runtimes.get(device) or self._named(f"cuda:{_current_gpu()}")
        except Error as error:
            if device == "cuda" or error.status != "device":
                raise
        return self._named("auto")  # another GPU, or the CPU with a warning that says why

    def _named(self, devices: str) -> Runtime:
        if devices not in self.runtimes:
            with self._lock:
                if devices not in self.runtimes:
                    self.runtimes[devices] = Runtime(self, devices)
        return self.runtimes[devices]


SHIPPED = Plugins()
os.register_at_fork(after_in_child=lambda: setattr(SHIPPED, "_lock", threading.RLock()))
