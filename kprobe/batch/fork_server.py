"""Start the process that imports torch once, and end it with everything that it forked."""

import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from kprobe import sandbox

_SHUTDOWN_SECONDS = 30
_LAST_WORDS = 300
_SETTINGS = {
    # Jobs fill the cores, and a thread pool would not survive the fork.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Reuse freed memory: mapping each large temporary anew costs more than computing it.
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 30}:glibc.malloc.hugetlb=1",
    # Otherwise asking whether there is a GPU starts the driver, which no forked child could then use.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "CUDA_VISIBLE_DEVICES": "",
}


class ForkServer:
    def __init__(self, scratch: Path, settings: dict[str, str]) -> None:
        self.requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._log = scratch / "forkserver.log"
        environment = sandbox.scrubbed_environment(str(scratch)) | _SETTINGS | settings
        del environment["PYTHONDONTWRITEBYTECODE"]
        with theirs, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "kprobe.forkserver", str(theirs.fileno()), str(scratch)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=scratch,
                env=environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C goes to the owner alone, who then ends things in order
            )

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def last_words(self) -> str:
        with suppress(OSError):
            return self._log.read_text(errors="replace").strip().rpartition("\n")[2][:_LAST_WORDS]
        return ""

    def close(self, *, is_unused: bool = False) -> None:
        if is_unused:
            self._process.kill()  # it has no child to end, and may have seconds of importing left
        with suppress(OSError):
            self.requests.shutdown(socket.SHUT_WR)  # the judges hold copies, so closing alone would not end it
        self.requests.close()
        try:
            self._process.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
