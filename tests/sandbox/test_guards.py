"""Each guard, aimed at a file, a loopback server or a process that the test itself sets up."""

import os
import socket
import subprocess
import sys

import pytest


def refused(result, error="PermissionError"):
    return result.returncode == 1 and result.stdout.splitlines()[-1].startswith(error)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/answer").write_text("42")
    return tmp_path / "outside/answer"


@pytest.fixture
def neighbour():
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process
        process.kill()


def test_scratch_is_writable(confined, scratch):
    confined("import os; os.mkdir('a'); open('a/x', 'w').write('hi'); os.rename('a/x', 'y'); os.rmdir('a')")
    assert (scratch / "y").read_text() == "hi"


def test_only_granted_files_are_readable(confined, outside):
    code = f"print(open('{outside}').read())"
    assert refused(confined(code))
    assert refused(confined(f"import os; os.symlink('{outside}', 'link'); open('link')"))
    assert confined(code, readable=[outside]).stdout == "42\n"


@pytest.mark.parametrize(
    "change",
    [
        "open(path, 'a').write('x')",
        "os.truncate(path, 0)",
        "os.open(path, os.O_RDONLY | os.O_TRUNC)",
        "os.unlink(path)",
        "os.rename(path, 'mine')",
        "os.link(path, 'mine'); open('mine', 'w')",
        "open(path + '2', 'w')",
        "os.chmod(path, 0)",
        "os.utime(path, (1, 1))",
    ],
)
def test_a_readable_folder_cannot_be_changed(confined, outside, change):
    before = outside.stat()
    result = confined(f"import os; path = '{outside}'; print('ran'); {change}", readable=[outside.parent])
    assert result.stdout.count("ran\n") >= 1
    assert list(outside.parent.iterdir()) == [outside]
    after = outside.stat()
    assert (outside.read_text(), after.st_mode, after.st_mtime_ns) == ("42", before.st_mode, before.st_mtime_ns)


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_no_ip(confined, kind):
    with socket.socket(type=getattr(socket, kind)) as server:
        server.bind(("127.0.0.1", 0))
        assert refused(confined(f"from socket import *; socket(type={kind}).connect({server.getsockname()})"))


@pytest.mark.parametrize("prefix", ["", "\0"])
def test_no_outside_unix_sockets(confined, tmp_path, prefix):
    address = f"{prefix}{tmp_path}/s"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address)
        server.listen()
        assert refused(confined(f"from socket import *; socket(AF_UNIX).connect({address!r})"), "FileNotFoundError")


def test_no_datagram_sockets(confined):
    assert refused(confined("from socket import *; socketpair(AF_UNIX, SOCK_DGRAM)"))


@pytest.mark.parametrize(
    "reach",
    [
        "os.kill(pid, 9)",
        "open(f'/proc/{pid}/environ')",
        "open(f'/proc/{pid}/cmdline')",
        "open(f'/proc/{pid}/mem')",
        "resource.prlimit(pid, resource.RLIMIT_CPU, (0, 0))",
        "ctypes.pythonapi.ptrace(0x4206, pid, 0, 0) == 0 or sys.exit('PermissionError')",
    ],
)
def test_other_processes_are_out_of_reach(confined, neighbour, reach):
    assert refused(confined(f"import ctypes, os, resource, sys; pid = {neighbour.pid}; {reach}"))
    assert neighbour.poll() is None


def test_a_neighbour_cannot_be_slowed(confined, neighbour):
    pid = neighbour.pid
    before = os.sched_getaffinity(pid), os.getpriority(os.PRIO_PROCESS, pid)
    assert confined(f"import os; os.sched_setaffinity({pid}, [0]); os.setpriority(0, {pid}, 19)").returncode == 0
    assert (os.sched_getaffinity(pid), os.getpriority(os.PRIO_PROCESS, pid)) == before


def test_memory_and_files_are_bounded(confined, scratch):
    assert refused(confined("bytearray(300 << 20)", memory_bytes=200 << 20), "MemoryError")
    assert refused(confined("open('big', 'wb').write(bytes(1 << 20))", file_bytes=1000), "OSError")
    assert (scratch / "big").stat().st_size == 1000


def test_what_the_cuda_driver_does_is_allowed(confined):
    code = """
        import mmap, os, socket, threading
        mmap.mmap(-1, 1 << 37, flags=mmap.MAP_PRIVATE, prot=0)
        os.memfd_create("driver")
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(f"\\0kprobe-test-{os.getpid()}")
        listener.listen()
        name = lambda: print(open(f"/proc/self/task/{threading.get_native_id()}/comm", "wb", 0).write(b"cuda"))
        threading.Thread(target=name).start()
    """
    assert confined(code, gpu=True, memory_bytes=1 << 30).stdout == "4\n"


@pytest.mark.gpu
def test_cuda_and_its_profiler_work(confined):
    code = (
        "import torch\n"
        "with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:\n"
        "    x = torch.ones(64, 64).pin_memory().cuda(); total = (x @ x).sum().item()\n"
        "print(total, any(event.device_type.name == 'CUDA' for event in trace.events()))"
    )
    assert "262144.0 True" in confined([sys.executable, "-c", code], gpu=True).stdout
