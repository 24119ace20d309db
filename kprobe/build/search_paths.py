"""The headers that a compiler finds through the environment, and that no build request holds."""

import hashlib
import os
from pathlib import Path

_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


def stamp_of_headers() -> str:
    """Changes when one of them does. Such folders can be large, so their files are not read."""
    stamp = hashlib.sha256()
    for folder in (each for name in _VARIABLES for each in os.environ.get(name, "").split(os.pathsep) if each):
        for file in sorted(filter(Path.is_file, Path(folder).rglob("*"))):
            status = file.stat()
            stamp.update(ascii((str(file), status.st_size, status.st_mtime_ns)).encode())
    return stamp.hexdigest()
