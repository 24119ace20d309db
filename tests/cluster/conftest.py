"""A real Ray cluster on loopback. Each node has a cache, a temporary folder and a working folder of its own."""

import os
import secrets
import shutil
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from kprobe.build import Builder
from kprobe.build.cache import Cache

# Ray reads these when it is imported.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, this keeps Ray to 127.0.0.1
    RAY_AUTH_TOKEN=secrets.token_hex(32),
    RAY_health_check_initial_delay_ms="0",
    RAY_health_check_period_ms="500",
)


class Node:
    def __init__(self, ray_cluster, folder, kits, gpus):
        self.cache, self.temporary = folder / "cache", folder / "tmp"
        self.temporary.mkdir(parents=True)
        for kit in kits:
            shutil.copytree(kit, self.cache / "kits" / kit.name, copy_function=link_or_copy)
        with pytest.MonkeyPatch.context() as own:
            own.chdir(self.temporary)
            own.setenv("TMPDIR", str(self.temporary))
            own.setenv("KPROBE_CACHE_DIR", str(self.cache))
            node = ray_cluster.add_node(num_cpus=1, num_gpus=gpus, include_dashboard=False, gcs_server_port=0)
        self.kill = lambda: node in ray_cluster.worker_nodes and ray_cluster.remove_node(node, allow_graceful=False)

    def entries(self, kind):
        return {path.name for path in (self.cache / kind).glob("*")}

    def wait_for_a_candidate(self):
        deadline = time.monotonic() + 120
        while not any(self.temporary.glob("kprobe-*/forkserver.log")):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def kits_in_use():
    """The nodes get a copy of these, since precompiling headers takes a minute."""
    started = time.time() - 1
    Builder("cpu").prepare()
    return [entry.path for entry in Cache().entries("kits") if entry.last_used >= started]


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)


@pytest.fixture(scope="module")
def cluster():
    """The second node claims a GPU. Finding none that torch can use, it emulates."""
    testing, kits = pytest.importorskip("ray.cluster_utils"), kits_in_use()
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        # Without this file the head asks the clouds' metadata services where it is, even with statistics off.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        ray_cluster = testing.Cluster()
        try:
            with pytest.MonkeyPatch.context() as nodes:
                nodes.setenv("HOME", name)
                nodes.setenv("RAY_TMPDIR", name)
                head, second = Node(ray_cluster, folder / "a", kits, 0), Node(ray_cluster, folder / "b", kits, 1)
                driver = os.environ | {"KPROBE_CACHE_DIR": str(folder / "unused")}
            yield SimpleNamespace(address=ray_cluster.address, head=head, second=second, environment=driver)
        finally:
            ray_cluster.shutdown()
