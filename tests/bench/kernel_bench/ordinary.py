"""The kernels of ordinary.cu, run with no manifest and as nvcc builds them."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .workloads import Inputs, Workload

SOURCE = Path(__file__).with_suffix(".cu")
GAIN, BLOCK = 0.5, 16
TERMS = np.arange(1, 17)[:, None]
# Each gives one row of the result.
REFERENCES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "scale": lambda row, _: GAIN * row + 1,
    "product": lambda row, whole: GAIN * (row @ whole),
    "series": lambda row, _: (
        GAIN * (np.exp(-row * TERMS) / np.sqrt(row + TERMS) + np.log(row + TERMS)).sum(0)
    ),
}


def workload(name: str, inputs: Inputs) -> Workload:
    given = inputs.matrix

    def is_right(result: np.ndarray) -> bool:
        rows = [0, -1, np.random.default_rng().integers(len(given))]
        wanted = [REFERENCES[name](given[y].astype(np.float64), given) for y in rows]
        return bool(np.allclose(result[rows], wanted, 1e-4))

    step = f"{SOURCE}:entry={name}:block={BLOCK},{BLOCK}:out_shape=h,w:gain={GAIN}"
    return Workload([step], given[..., None], np.empty_like(given), is_right)


def by_nvcc(name: str, zeroes: bool, inputs: Inputs) -> Callable[[], Any]:
    """jitsvc zeroes the output first, unless a manifest says `clear = false`."""
    cupy, cubin = import_module("cupy"), inputs.folder / "ordinary.cubin"
    if not shutil.which("nvcc"):
        raise ImportError("there is no nvcc on PATH")
    if not cubin.exists():
        arch = f"-arch=sm_{cupy.cuda.Device().compute_capability}"
        subprocess.run(["nvcc", "-cubin", arch, SOURCE, "-o", cubin], check=True)
    kernel = cupy.RawModule(path=str(cubin)).get_function(name)
    given, side = cupy.asarray(inputs.matrix), len(inputs.matrix)
    result = cupy.empty_like(given)
    arguments = (given, result, np.int32(side), np.int32(side), np.float32(GAIN))

    def call() -> Any:
        if zeroes:
            result.data.memset_async(0, result.nbytes)
        kernel((side // BLOCK,) * 2, (BLOCK,) * 2, arguments)
        return result

    return call


ORDINARY_WORKLOADS: dict[str, Callable[[Inputs], Workload]] = {
    name: partial(workload, name) for name in REFERENCES
}
