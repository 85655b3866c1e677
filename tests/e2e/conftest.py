"""Fixtures for tests that drive the built program."""

import functools
import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, JITSVC, Cli

os.environ.setdefault("JITSVC_CACHE_DIR", str(BUILD / "test-cache"))
# The tests' inputs are small, but it is the kernels of large jobs that have many paths to cover.
os.environ.setdefault("JITSVC_COMPILE", "full")
os.environ.pop("JITSVC_PLUGIN_PATH", None)


@functools.cache
def found():
    """What `doctor` finds on this machine."""
    report = subprocess.run([JITSVC, "doctor"], capture_output=True, text=True).stdout
    return {"gpu": "cuda:0" in report, "nvrtc": "sm_90" in report}


def pytest_runtest_setup(item):
    for need in ("gpu", "nvrtc"):
        if item.get_closest_marker(need) and not found()[need]:
            if os.environ.get("JITSVC_REQUIRE_GPU") or os.environ.get(
                f"JITSVC_REQUIRE_{need.upper()}"
            ):
                pytest.fail(f"no {need.upper()} was found")
            pytest.skip(f"no {need.upper()}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def cli(tmp_path: Path):
    """The program in an empty folder, running on the CPU."""
    return Cli(tmp_path, "cpu")


@pytest.fixture
def each(tmp_path: Path, device):
    """The same, once for each back end."""
    return Cli(tmp_path, device)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.nvrtc)])
def check(request, cli):
    """The complaint of `check` about the folder p, once from each compiler."""
    return lambda *args: cli("check", "-d", request.param, "-p", "p", *args, status=2).stderr
