#!/usr/bin/env python3
"""Runs a command with the stand-in driver in place of NVIDIA's: standin.py COMMAND..."""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("JITSVC_BUILD", HERE.parents[1] / "build")).resolve()
LIBRARIES = BUILD / "tests" / "standin"


def link(path: Path, target: Path) -> None:
    """Replaces in one step what may be stale, or in use by another test."""
    path.parent.mkdir(parents=True, exist_ok=True)
    fresh = LIBRARIES / f"link-{os.getpid()}"
    fresh.symlink_to(target)
    fresh.replace(path)


def translator_version() -> str:
    """Translations are kept between runs, but not across a change to what makes them."""
    files = [*HERE.glob("*.py"), *HERE.glob("*.cuh"), *HERE.glob("../../include/jitsvc/cpu/*")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()[:16]


def environment() -> dict[str, str]:
    """The variables to add. They name an install with the real NVRTC and stand-ins for the rest."""
    if "STANDIN_LINKER" in os.environ:
        return {}
    doctor = subprocess.run([BUILD / "jitsvc", "doctor"], capture_output=True, text=True).stdout
    found = re.search(r"NVRTC +([\d.]+), (.+)\n.*\nnvJitLink (.+)\nheaders +(.+)", doctor)
    if not found:
        sys.exit("the stand-in driver needs NVRTC")
    version, nvrtc, linker, headers = found[1], Path(found[2]), Path(found[3]), Path(found[4])
    install = LIBRARIES / f"cuda-{version}"
    for library in (nvrtc, *nvrtc.parent.glob("libnvrtc-builtins.so.*")):
        link(install / "lib" / library.name, library)
    link(install / "lib" / linker.name, LIBRARIES / "linker.so")
    link(install / "lib" / "libcufft.so.12", LIBRARIES / "cufft.so")
    link(install / "include", headers)
    return {
        "JITSVC_CUDA_DIR": str(install),
        "LD_LIBRARY_PATH": f"{LIBRARIES}:{os.environ.get('LD_LIBRARY_PATH', LIBRARIES)}",
        "STANDIN_LINKER": str(linker),
        "STANDIN_MODULES": f"{os.environ.get('JITSVC_CACHE_DIR', BUILD / 'test-cache')}-standin",
        "STANDIN_TRANSLATION": f"{translator_version()}.so",
        "STANDIN_PYTHON": sys.executable,
        "STANDIN_TRANSLATOR": str(HERE / "translate.py"),
    }


if __name__ == "__main__":
    os.environ.setdefault("JITSVC_CACHE_DIR", str(BUILD / "test-cache"))
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | environment())
