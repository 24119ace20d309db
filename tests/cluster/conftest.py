"""A real Ray cluster on loopback. Each node has a cache, a temporary folder and a working folder of its own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from kprobe.build import Builder
from kprobe.build.cache import Cache

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to 127.0.0.1
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}
FREE_PORTS = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Node:
    def __init__(self, folder, environment, *arguments):
        self.cache, self.temporary, log = folder / "cache", folder / "tmp", folder / "log"
        self.temporary.mkdir(parents=True)
        shutil.copytree(Cache().root / "kits", self.cache / "kits", copy_function=link_or_copy, ignore=unused_kits())
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
        own = {"KPROBE_CACHE_DIR": str(self.cache), "TMPDIR": str(self.temporary), "PYTHONUNBUFFERED": "1"}
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*command, "--num-cpus=1", "--object-store-memory=100000000", *FREE_PORTS, *arguments],
                cwd=self.temporary,
                env=environment | own,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        wait_until(lambda: self.process.poll() is not None or "Ray runtime started" in log.read_text())
        assert self.process.poll() is None, log.read_text()

    def entries(self, kind):
        return {path.name for path in (self.cache / kind).glob("*")}

    def wait_for_a_candidate(self):
        wait_until(lambda: any(self.temporary.glob("kprobe-*/nursery.log")))

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def unused_kits():
    """The nodes get the precompiled headers that are in use here, which take a minute to make."""
    started = time.time() - 1
    Builder("cpu").prepare()
    unused = {entry.path.name for entry in Cache().entries("kits") if entry.last_used < started}
    return lambda _, names: unused.intersection(names)


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)


@pytest.fixture(scope="module")
def cluster():
    """The second node claims a GPU. Finding none, it emulates."""
    pytest.importorskip("ray")
    folder = Path(tempfile.mkdtemp())  # short, for the sake of Ray's sockets
    # Without this file the head asks the clouds' metadata services where it is, even with statistics off.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    environment = os.environ | SETTINGS | {"HOME": str(folder), "RAY_TMPDIR": str(folder)}
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    nodes, address = [], f"127.0.0.1:{port}"
    try:
        head = ["--head", f"--port={port}", "--include-dashboard=false", "--num-gpus=0"]
        nodes.append(Node(folder / "head", environment, *head))
        nodes.append(Node(folder / "second", environment, f"--address={address}", "--num-gpus=1"))
        driver = environment | {"KPROBE_CACHE_DIR": str(folder / "unused")}
        yield SimpleNamespace(address=address, head=nodes[0], second=nodes[1], environment=driver)
    finally:
        for node in reversed(nodes):
            node.kill()
        shutil.rmtree(folder, ignore_errors=True)
