"""Memory that the library owns, and what an array's samples mean."""

import ctypes
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _library as lib
from ._library import Error, c
from ._runtime import CPU, Runtime


class Form(NamedTuple):
    """What a file would say of its samples: the members of a buffer that are not its layout."""

    pixels: int = lib.ARRAY
    axes: str = ""
    alpha: int = 0
    no_data: int = 0
    no_data_value: float = 0.0
    pixel_size: tuple[float, ...] = (0.0, 0.0, 0.0)
    channel_names: tuple[str, ...] = ()

    @staticmethod
    def of(b: lib.Buffer) -> "Form":
        # One NaN object for all, so that equal forms compare equal.
        value = math.nan if math.isnan(b.no_data_value) else b.no_data_value
        names = tuple(lib.listed(b.channel_names))
        return Form(b.pixels, b.axes.decode(), b.alpha, b.no_data, value, (*b.pixel_size,), names)

    def put(self, b: lib.Buffer) -> None:
        b.pixels, b.axes, b.alpha = self.pixels, lib.text(self.axes), self.alpha
        b.no_data, b.no_data_value = self.no_data, self.no_data_value
        b.pixel_size[:] = self.pixel_size
        b.channel_names = lib.texts(self.channel_names or None)


def check_axes(axes: Any) -> str:
    if not isinstance(axes, str) or len(axes) > lib.MAX_RANK or set(axes.lower()) - set("ntzcyxhw"):
        raise Error(f"the axes are {axes!r}, expected letters among n, t, z, c, y and x")
    return axes.lower().replace("h", "y").replace("w", "x")


def has_lone_channel(b: lib.Buffer) -> bool:
    """Whether it is grey, with a last dimension of 1 that nobody has named."""
    return bool(b.pixels) and b.axes in (b"", b"n") and b.shape[len(b.axes) + 2 : b.rank] == [1]


def looks_channels_first(shape: Sequence[int]) -> bool:
    return len(shape) == 3 and shape[0] <= 4 < shape[2]


def form_of_picture(shape: Sequence[int]) -> Form:
    """Where the shape could be a stack's, it stays an array, which a service on images refuses."""
    if looks_channels_first(shape):
        return Form(lib.RGB, "cyx")
    return Form(lib.RGB) if len(shape) == 3 and 4 < shape[2] < min(shape[:2]) else Form()


class Image:
    """Any array, with what cannot be told from its shape. It can stand wherever the array could.

    `axes` has a letter for each dimension, as in "cyx" or "tzcyx". `channels` is "rgb", "bgr", or
    "bands" for stains and the like, none of which is alpha. Samples that equal `nodata` are
    missing. `pixel_size` is along x, y and z.
    """

    def __init__(
        self,
        data: Any,
        axes: str = "",
        *,
        channels: str | None = None,
        nodata: float | None = None,
        channel_names: Sequence[str] = (),
        pixel_size: Sequence[float] = (),
    ) -> None:
        axes = check_axes(axes)
        known = data.form if isinstance(data, Image | Array | Described) else None
        shape = getattr(data, "shape", ())
        if not axes and known in (None, Form()) and looks_channels_first(shape[len(shape) == 4 :]):
            axes = "cyx"  # as without this class; a fourth dimension can only be a batch's
        is_stack = {"t", "z"} & set(axes) and 0 <= axes.find("c") < axes.find("y")
        usual = lib.CHANNELS if is_stack else (known and known.pixels) or lib.RGB
        kinds = {None: usual, "rgb": lib.RGB, "bgr": lib.BGR, "bands": lib.CHANNELS}
        if channels not in tuple(kinds):
            raise Error(f"channels is {channels!r}, expected rgb, bgr or bands")
        form = known or Form()
        form = form._replace(pixels=kinds[channels], axes=axes or form.axes)
        try:
            if nodata is not None:
                form = form._replace(no_data=1, no_data_value=float(nodata))
            if len(pixel_size):
                form = form._replace(pixel_size=(*map(float, pixel_size), 0.0, 0.0)[:3])
            if len(channel_names):
                form = form._replace(channel_names=tuple(map(str, lib.several(channel_names))))
        except (TypeError, ValueError) as problem:
            raise Error(f"cannot describe the image: {problem}") from None
        self.data: Any = data.data if isinstance(data, Image) else data
        self.form: Form = form


class Described(np.ndarray):
    """A NumPy array that keeps a file's axes, channels or no-data. So does a copy of it, but
    not a slice or anything computed from it."""

    form: Form | None = None

    def copy(self, order: Any = "C") -> Any:
        return described(np.array(self, order=order), self.form or Form())

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def __reduce__(self) -> Any:
        return described, (np.asarray(self), self.form or Form())

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    @property
    def axes(self) -> str:
        return self.form.axes if self.form else ""


def described(array: np.ndarray, form: Form) -> np.ndarray:
    """The array itself, where its shape says as much as the form does."""
    axes, item_shape = form.axes.removeprefix("n"), array.shape["n" in form.axes[:1] :]
    usual = ("cyx",) if looks_channels_first(item_shape) else ("", "yx", "yxc")
    bare = form._replace(pixels=lib.ARRAY, axes="") == Form() and form.pixels <= lib.RGB
    if bare and (axes in usual or not (axes or form.pixels)):
        return array
    view = array.view(Described)
    view.form = form
    return view


def _python(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


capsule_pointer = _python(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)
_capsule_is = _python("PyCapsule_IsValid", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_new_capsule = _python("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)
_Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _Export:
    """A DLPack capsule, whose tensor is deleted if nobody takes it.

    A capsule's own destructor cannot be Python code, since it may run while an exception is being
    raised. So capsules are kept here, and looked at again whenever an array is exported or freed.
    """

    waiting: "list[_Export]" = []
    # The capsule's name, which must outlive it, and where the managed tensor has its deleter.
    LEGACY, VERSIONED = (b"dltensor", 56), (b"dltensor_versioned", 16)

    def __init__(self, buffer: lib.Buffer, legacy: bool) -> None:
        self.name, self.deleter_offset = self.LEGACY if legacy else self.VERSIONED
        self.tensor = ctypes.c_void_p()
        lib.call(c.jitsvc_buffer_to_dlpack, ctypes.byref(buffer), legacy, ctypes.byref(self.tensor))
        self.capsule = _new_capsule(self.tensor, self.name, None)
        self.own_references = sys.getrefcount(self.capsule)

    @classmethod
    def sweep(cls) -> None:
        for _ in range(len(cls.waiting)):
            try:
                export = cls.waiting.pop(0)
            except IndexError:  # another thread is sweeping too
                return
            if sys.getrefcount(export.capsule) > export.own_references:
                cls.waiting.append(export)
            elif _capsule_is(export.capsule, export.name):
                slot = ctypes.c_void_p.from_address(
                    (export.tensor.value or 0) + export.deleter_offset
                )
                _Deleter(slot.value or 0)(export.tensor)


class Array:
    """An array that jitsvc allocated, usually on a GPU. It may outlive whatever made it.

    `torch.from_dlpack`, `cupy.from_dlpack` and `jax.numpy.from_dlpack` share its memory, and
    `numpy.asarray` brings it to the host.
    """

    __module__ = "jitsvc"

    def __init__(self, buffer: lib.Buffer, runtime: Runtime | None) -> None:
        """Takes the memory over from `buffer`."""
        self._buffer = lib.Buffer.from_buffer_copy(buffer)
        buffer.data = None
        self._runtime = runtime
        self._gpu = runtime.gpu if runtime and buffer.memory == lib.DEVICE else CPU
        self.shape: tuple[int, ...] = tuple(buffer.shape[: buffer.rank])
        self.dtype: np.dtype[Any] = np.dtype(lib.TYPES[buffer.type])
        self.form = Form.of(self._buffer)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            c.jitsvc_buffer_free(ctypes.byref(self._buffer))
            _Export.sweep()

    @property
    def device(self) -> str:
        return "cpu" if self._gpu == CPU else f"cuda:{self._gpu}"

    @property
    def axes(self) -> str:
        """A letter for each leading dimension of a batch or a stack; otherwise ""."""
        return self.form.axes

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __repr__(self) -> str:
        axes = f", axes={self.axes!r}" if self.axes else ""
        return f"jitsvc.Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r}{axes})"

    def __reduce__(self) -> Any:
        return described, (np.asarray(self), self.form)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0) if self._gpu == CPU else (2, self._gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        wanted = tuple(dl_device or self.__dlpack_device__())
        if copy is not False and wanted == (1, 0) and (copy or self._gpu != CPU):
            return np.array(self).__dlpack__()
        if copy or wanted != self.__dlpack_device__():
            raise BufferError(f"the array is on {self.device}, and can only be shared there")
        if stream != -1:  # by which the consumer says that it sees to the order itself
            self._use_on(stream)
        _Export.sweep()
        export = _Export(self._buffer, legacy=not max_version or max_version[0] < 1)
        capsule = export.capsule
        _Export.waiting.append(export)
        return capsule

    def _use_on(self, stream: int | None) -> None:
        lib.call(c.jitsvc_buffer_use_on, ctypes.byref(self._buffer), ctypes.c_void_p(stream))

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._gpu != CPU:
            raise AttributeError("__array_interface__")
        data = (self._buffer.data, False)
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self._gpu == CPU:
            return np.asarray(self, dtype).copy() if copy else np.asarray(self, dtype)
        if copy is False:
            raise ValueError(f"the array is on {self.device}, so NumPy needs a copy")
        host = np.empty(self.shape, self.dtype)
        lib.call(
            c.jitsvc_buffer_download,
            ctypes.byref(self._buffer),
            ctypes.c_void_p(host.ctypes.data),
        )
        return host if dtype is None else host.astype(dtype)

    def numpy(self) -> np.ndarray:
        """The samples in host memory, with their axes and no-data."""
        return described(np.asarray(self), self.form)

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def __float__(self) -> float:
        return float(np.asarray(self).item())
