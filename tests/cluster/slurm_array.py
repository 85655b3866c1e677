"""Runs configs/slurm-array.sbatch on a one-node Slurm, with one task killed and one out of time.

`make test-cluster` starts this as the first process of new namespaces.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import PIPE

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
JITSVC = Path(os.environ["JITSVC_BUILD"]) / "jitsvc"
SHARDS, INPUTS, KILLED, TIMED_OUT = 4, 60, 1, 2

SLURM_CONF = """
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={dir}/munge.socket,cred_expire=5
StateSaveLocation={dir}/state
SlurmdSpoolDir={dir}/spool
SlurmctldPidFile={dir}/slurmctld.pid
SlurmdPidFile={dir}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs={cpus}
PartitionName=all Nodes=localhost Default=YES State=UP
"""

PIPELINE = """
[pipeline]
plugins = plugins
[input]
files = in
[step slow]
service = slow
[step stats]
service = stats
[output]
in = @slow
file = out/{stem}.npy
[table]
file = out/levels.csv
columns = path, @stats.max
"""

# A tenth of a second on the first pixel leaves time to interfere.
SLOW = """
__device__ float4 slow(const auto &src, int x, int y)
{
    for (int i = 0; x == 0 && y == 0 && i < 100; i++)
        __nanosleep(1000000);
    float4 p = src.at(x, y);
    return make_float4(1 - p.x, 1 - p.y, 1 - p.z, p.w);
}
"""


def call(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, stdout=PIPE, text=True
    ).stdout.strip()


def wait_for(what: str, condition: Callable[[], object], pause: float = 0.05) -> None:
    deadline = time.monotonic() + 240
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(pause)


@contextlib.contextmanager
def daemon(folder: Path, *command: object) -> Iterator[None]:
    with (folder / f"{command[0]}.log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[None]:
    socket.sethostname("localhost")
    call("ip", "link", "set", "lo", "up")
    # With 127.0.0.1 alone, the resolver takes the machine for one without IPv4.
    call("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    (folder / "slurm.conf").write_text(SLURM_CONF.format(dir=folder, cpus=SHARDS))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    places = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
    munge = [f"--{option}={folder}/munge.{name}" for option, name in places.items()]
    with daemon(folder, "munged", "--foreground", *munge):
        wait_for("munged", (folder / "munge.socket").exists)
        with daemon(folder, "slurmctld", "-D"), daemon(folder, "slurmd", "-D", "-N", "localhost"):
            state = ["sinfo", "--noheader", "--format=%T"]
            wait_for("the node", lambda: subprocess.run(state, stdout=PIPE).stdout == b"idle\n")
            yield


def make_project() -> list[np.ndarray]:
    Path("plugins").mkdir()
    Path("in").mkdir()
    Path("job.ini").write_text(PIPELINE)
    Path("plugins/slow.ini").write_text("[plugin]\nkind = sample\n")
    Path("plugins/slow.cu").write_text(SLOW)
    images = list(np.random.default_rng(0).integers(0, 256, (INPUTS, 4, 4), np.uint8))
    for index, image in enumerate(images):
        np.save(f"in/{index:02}.npy", image)
    return images


def has_begun(shard: int) -> bool:
    journal = Path(f"out/.jitsvc/shard-{shard}-of-{SHARDS}.0.journal")
    return journal.exists() and journal.read_text().count("\ndone") >= 2


def supervisor_of(shard: int) -> int:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_run = (process / "cmdline").read_text().startswith(f"{JITSVC}\0run\0")
            if is_run and f"\0SLURM_ARRAY_TASK_ID={shard}\0" in (process / "environ").read_text():
                return int(process.name)
    raise RuntimeError(f"shard {shard} is not running")


def run_array() -> None:
    os.environ["JITSVC"] = str(JITSVC)
    sizes = [f"--array=0-{SHARDS - 1}", "--gres=none", "--cpus-per-task=1", "--output=task-%a.log"]
    script = ROOT / "configs/slurm-array.sbatch"
    arguments = ["job.ini", "-d", "cpu", "-j", 1, "--report", "out/report.jsonl"]
    job = call("sbatch", "--parsable", *sizes, script, *arguments)
    meddling: dict[int, Callable[[], object]] = {
        KILLED: lambda: os.kill(supervisor_of(KILLED), signal.SIGKILL),
        TIMED_OUT: lambda: call("scancel", "--batch", "--signal=USR1", f"{job}_{TIMED_OUT}"),
    }
    while meddling:
        wait_for("a task to get going", lambda: any(map(has_begun, meddling)))
        meddling.pop(next(filter(has_begun, meddling)))()
    wait_for("the array to end", lambda: not call("squeue", "--noheader"), pause=0.5)
    for shard in range(SHARDS):
        facts = call("scontrol", "show", "job", f"{job}_{shard}").split()
        restarts = int(shard in (KILLED, TIMED_OUT))
        assert {"JobState=COMPLETED", f"Restarts={restarts}"} <= set(facts), facts


def check_results(images: list[np.ndarray]) -> None:
    for name in ("levels.csv", "report.jsonl"):
        call(JITSVC, "merge", *Path("out").glob(name.replace(".", ".shard-*.")), "-o", name)
    inputs = [f"in/{index:02}.npy" for index in range(INPUTS)]
    lines = [json.loads(line) for line in Path("report.jsonl").read_text().splitlines()]
    assert [line["input"] for line in lines] == inputs
    assert {line["status"] for line in lines} == {"ok", "skipped"}
    rows = [row.split(",") for row in Path("levels.csv").read_text().splitlines()[1:]]
    assert [row[0] for row in rows] == inputs
    for index, image in enumerate(images):
        assert np.array_equal(np.load(f"out/{index:02}.npy"), 255 - image)
        assert abs(float(rows[index][1]) - (255 - image.min()) / 255) < 1e-6
    assert not list(Path("out").rglob("*.tmp"))


def main() -> None:
    if os.getpid() != 1:
        sys.exit("start this with `make test-cluster`, which keeps the cluster to itself")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a first process would ignore it
    os.environ["PATH"] += ":/usr/sbin"
    with tempfile.TemporaryDirectory(prefix="jitsvc-slurm-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # munged insists that its clients can reach the socket
        os.chdir(folder)
        images = make_project()
        try:
            with cluster(folder):
                run_array()
            check_results(images)
        except Exception:
            for log in sorted(folder.glob("*.log")):
                print(f"--- {log.name}", *log.read_text().splitlines()[-15:], sep="\n")
            raise
    print(f"{SHARDS} shards did {INPUTS} inputs, each exactly once;")
    print("one task was killed and one ran out of time, and both were requeued and resumed")


if __name__ == "__main__":
    main()
