"""Other libraries' arrays: where their data is, which stream is theirs, and how to make one.

Any array comes through DLPack. NumPy's, PyTorch's and CuPy's are read directly, which is quicker
by several microseconds, and their results come from their own allocators. So such a result is as
safe on other streams, and as visible to their memory statistics, as any other of their arrays.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _library as lib
from ._array import Array, Described, Form, Image, capsule_pointer, described
from ._library import Error, c
from ._runtime import CPU, SHIPPED

# A framework, its device, a shape, strides, a type and a form, each as the framework spells it.
# Arrays with equal layouts differ only in where their data is.
Layout = tuple["Framework", Any, Any, Any, Any, Form | None]
# An address, a layout, and what must be kept for as long as the address is used.
Found = tuple[int, Layout, Any]
# Gives a new array and its address.
Maker = Callable[[], tuple[Any, int]]


def type_code(dtype: Any) -> int:
    name = str(dtype).removeprefix("torch.")
    if name not in lib.TYPES[1:]:
        try:
            name = str(np.dtype(dtype))
        except (TypeError, ValueError):
            name = name or "''"
    if name not in lib.TYPES:
        expected = "bool, an integer, float16, float32, float64, complex64 or complex128"
        raise Error(f"the type is {name}, expected {expected}", "unsupported")
    return lib.TYPES.index(name)


class Framework:
    """Any producer of DLPack. Its stream is not known, so a call that uses one waits."""

    waits = True
    strides_in_bytes = True

    def find(self, x: Any, stream: int = 0) -> Found:
        try:
            kind, number = x.__dlpack_device__()
            gpu = number if kind in (2, 13) else CPU  # CUDA, or its managed memory
            # DLPack's name for the default stream is 1.
            capsule = x.__dlpack__() if gpu == CPU else x.__dlpack__(stream=stream or 1)
            tensor = ctypes.c_void_p(capsule_pointer(capsule, b"dltensor"))
        except Exception as problem:
            raise Error(f"cannot take the {type(x).__name__}: {problem}") from problem
        b = lib.Buffer()
        runtime = None if gpu == CPU else SHIPPED.runtime("cuda", gpu)
        lib.call(c.jitsvc_buffer_from_dlpack, runtime, tensor, ctypes.byref(b), None)
        shape, strides = tuple(b.shape[: b.rank]), tuple(b.strides_bytes[: b.rank])
        layout = (DLPACK, gpu, shape, strides if any(strides) else None, lib.TYPES[b.type], None)
        return b.data or 0, layout, capsule

    def gpu(self, device: Any) -> int:
        return int(device)

    def stream(self, gpu: int) -> int:
        return 0

    def maker(self, shape: tuple[int, ...], dtype: str, gpu: int, form: Form) -> Maker | None:
        """None leaves it to the library to allocate."""
        return None

    def adopt(self, array: Array) -> Any:
        return array

    def check_writable(self, x: Any) -> None:
        pass


class _Jax(Framework):
    def adopt(self, array: Array) -> Any:
        return sys.modules["jax"].numpy.from_dlpack(array)

    def check_writable(self, x: Any) -> None:
        raise Error("out is a JAX array, which cannot be changed")


class _Own(Framework):
    waits = False

    def find(self, x: Array, stream: int = 0) -> Found:
        x._use_on(stream)
        return x._buffer.data, (self, x._gpu, x.shape, None, x.dtype, x.form), x


class _NumPy(Framework):
    waits = False

    def find(self, x: Any, stream: int = 0) -> Found:
        form = None
        if type(x) is not np.ndarray:
            if isinstance(x, np.ma.MaskedArray):
                raise Error("a masked array would lose its mask; fill it, and give Image(nodata=)")
            form = x.form if isinstance(x, Described) else None
        if not (x.flags.aligned and x.dtype.isnative):
            x = x.astype(x.dtype.newbyteorder("="))
        return x.ctypes.data, (self, CPU, x.shape, x.strides, x.dtype, form), x

    def maker(self, shape: tuple[int, ...], dtype: str, gpu: int, form: Form) -> Maker:
        is_described = type(described(np.broadcast_to(0, shape), form)) is Described

        def make() -> tuple[Any, int]:
            try:
                y = np.empty(shape, dtype)
            except (MemoryError, ValueError) as problem:
                raise Error(str(problem), "memory") from None
            return described(y, form) if is_described else y, y.ctypes.data

        return make

    def adopt(self, array: Array) -> Any:
        return array.numpy()

    def check_writable(self, x: Any) -> None:
        if not (x.flags.writeable and x.flags.aligned and x.dtype.isnative):
            raise Error("out is read-only, unaligned or byte-swapped")


class _Torch(Framework):
    waits = False
    strides_in_bytes = False

    def __init__(self) -> None:
        self.torch = sys.modules["torch"]

    def find(self, x: Any, stream: int = 0) -> Found:
        if x.requires_grad and self.torch.is_grad_enabled():
            raise Error("the tensor requires a gradient, which jitsvc does not give; use detach()")
        if x.is_conj() or x.is_neg():
            x = x.resolve_conj().resolve_neg()
        try:
            return x.data_ptr(), (self, x.device, x.shape, x.stride(), x.dtype, None), x
        except RuntimeError as problem:
            raise Error(f"cannot take the tensor: {problem}", "unsupported") from None

    def gpu(self, device: Any) -> int:
        if device.type not in ("cpu", "cuda") or (device.type != "cpu" and self.torch.version.hip):
            raise Error(f"the tensor is on {device}, expected the CPU or CUDA", "device")
        return CPU if device.type == "cpu" else int(device.index)

    def stream(self, gpu: int) -> int:
        # What PyTorch's own generated code calls; torch.cuda.current_stream() takes 4 µs.
        return self.torch._C._cuda_getCurrentRawStream(gpu)

    def maker(self, shape: tuple[int, ...], dtype: str, gpu: int, form: Form) -> Maker:
        device = "cpu" if gpu == CPU else f"cuda:{gpu}"
        # A call with keywords would take a microsecond longer.
        empty = self.torch.empty(0, dtype=getattr(self.torch, dtype), device=device).new_empty

        def make() -> tuple[Any, int]:
            try:
                y = empty(shape)
            except RuntimeError as problem:
                raise Error(str(problem), "memory") from None
            return y, y.data_ptr()

        return make

    def adopt(self, array: Array) -> Any:
        return self.torch.from_dlpack(array)

    def check_writable(self, x: Any) -> None:
        if x.is_conj() or x.is_neg():
            raise Error("out is a conjugated or negated view")


class _CuPy(Framework):
    waits = False

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def find(self, x: Any, stream: int = 0) -> Found:
        data = x.data
        return data.ptr, (self, data.device_id, x.shape, x.strides, x.dtype, None), x

    def stream(self, gpu: int) -> int:
        return self.cupy.cuda.get_current_stream(gpu).ptr

    def maker(self, shape: tuple[int, ...], dtype: str, gpu: int, form: Form) -> Maker:
        cuda = self.cupy.cuda
        empty = functools.partial(self.cupy.ndarray, shape, np.dtype(dtype))

        def make() -> tuple[Any, int]:
            if cuda.runtime.getDevice() != gpu:
                with cuda.Device(gpu):
                    return make()
            try:
                y = empty()
            except MemoryError as problem:
                raise Error(str(problem), "memory") from None
            return y, y.data.ptr

        return make

    def adopt(self, array: Array) -> Any:
        return self.cupy.from_dlpack(array)


DLPACK, OWN, NUMPY = Framework(), _Own(), _NumPy()
_of_type: dict[type, Framework] = {np.ndarray: NUMPY, Array: OWN}
DIRECT: dict[type, Framework] = {np.ndarray: NUMPY}  # those that need no more than an address
_others = (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy), ("jax", "Array", _Jax))
_the_one = functools.cache(lambda make: make())


def framework_of(x: Any) -> Framework:
    found = _of_type.get(type(x))
    if found:
        return found
    if isinstance(x, Image):
        return framework_of(x.data)
    if not hasattr(x, "__dlpack__"):
        raise Error(
            f"got {type(x).__name__}, expected an array of NumPy, PyTorch, CuPy or JAX, or "
            "another with __dlpack__"
        )
    found = NUMPY if isinstance(x, np.ndarray) else DLPACK
    for module, name, make in _others:
        if isinstance(x, getattr(sys.modules.get(module), name, ())):
            found = _the_one(make)
    if not found.waits:
        DIRECT[type(x)] = found
    return _of_type.setdefault(type(x), found)


def find(x: Any, first: Framework, stream: int = 0) -> Found:
    """An array for work on `stream`, which is that of the framework `first`."""
    if type(x) is Image:
        address, layout, kept = find(x.data, first, stream)
        return address, (*layout[:5], x.form), kept
    own = framework_of(x)
    return (own if own is first or own is NUMPY or own is OWN else DLPACK).find(x, stream)


def layout_of(x: Any) -> Layout:
    return find(x, framework_of(x))[1]


def gpu_of(layout: Layout) -> int:
    return layout[0].gpu(layout[1])


def common_gpu(layouts: list[Layout]) -> int:
    gpus = sorted({gpu_of(layout) for layout in layouts} - {CPU})
    if len(gpus) > 1:
        raise Error(f"the arrays are on cuda:{gpus[0]} and cuda:{gpus[1]}, expected one", "device")
    return gpus[0] if gpus else CPU


def fill(b: lib.Buffer, layout: Layout, form: Form) -> None:
    """All but the address."""
    framework, _, shape, strides, dtype, _ = layout
    if len(shape) > lib.MAX_RANK:
        raise Error(f"the array has {len(shape)} dimensions, expected at most 8", "shape")
    b.size, b.type, b.rank = ctypes.sizeof(b), type_code(dtype), len(shape)
    b.memory = lib.HOST if gpu_of(layout) == CPU else lib.DEVICE
    b.shape[: b.rank] = shape
    if strides and all(shape):
        unit = 1 if framework.strides_in_bytes else np.dtype(lib.TYPES[b.type]).itemsize
        b.strides_bytes[: b.rank] = [stride * unit or lib.BROADCAST for stride in strides]
    form.put(b)
