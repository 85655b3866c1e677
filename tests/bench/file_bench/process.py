"""Timing a whole process, and watching its memory."""

import contextlib
import os
import re
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int  # summed over the process and its children; 0 unless it was watched
    stdout: str
    stderr: str


def peak_bytes(pid: int) -> int:
    """The resident high-water mark, or the present size where the kernel keeps no mark."""
    with contextlib.suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_text()
        return 1024 * max(map(int, re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", status)), default=0)
    return 0


def children(pid: int) -> list[int]:
    found = []
    for other in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            if int(Path(f"/proc/{other}/stat").read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(other)
    return found


def watch(pid: int, peaks: dict[int, int], ended: threading.Event) -> None:
    # getrusage() would give only the larger of the supervisor and its worker, and would count this
    # script's own memory at the fork.
    family = [pid]
    while not ended.wait(POLL_SECONDS):
        if len(family) == 1:
            family += children(pid)
        for member in family:
            peaks[member] = max(peaks.get(member, 0), peak_bytes(member))


def run(
    command: Sequence[object], limit_seconds: float, env: Mapping[str, str], watched: bool = False
) -> Finished:
    """Raises if the command fails or overruns."""
    words = [str(word) for word in command]
    peaks: dict[int, int] = {}
    ended = threading.Event()
    pipe = subprocess.PIPE
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=pipe, stderr=pipe, text=True, env=env) as child:
        if watched:
            threading.Thread(target=watch, args=(child.pid, peaks, ended)).start()
        try:
            stdout, stderr = child.communicate(timeout=limit_seconds)
        except subprocess.TimeoutExpired:
            child.kill()
            raise RuntimeError(f"{words[0]} ran for more than {limit_seconds:g} s") from None
        finally:
            ended.set()
    seconds = time.perf_counter() - start
    if child.returncode != 0:
        raise RuntimeError(f"{words[0]} exited with {child.returncode}: {stderr.strip()[-600:]}")
    return Finished(seconds, sum(peaks.copy().values()), stdout, stderr)
