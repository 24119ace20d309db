"""What a confined process may do."""

import os

from msgspec import Struct

_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class Policy(Struct, frozen=True):
    readable: tuple[str, ...] = ()
    """Files and folders that it may read and execute. One that does not exist is passed over."""
    writable: tuple[str, ...] = ()
    """Files and folders that it may also change."""
    gpu: bool = False
    """Whether it may start CUDA. Its children may not: the driver writes under /proc/PID, which is granted by PID."""
    memory_bytes: int | None = _MEMORY
    """Private writable memory of each process, touched or not."""
    file_bytes: int | None = 4 << 30
    """The size of one file, in-memory files included."""
    processes: int = 256 + 8 * (os.cpu_count() or 1)
    """Processes and threads together. Thread pools grow with the machine."""
