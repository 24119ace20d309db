"""What Python, torch, the compilers and CUDA need to read."""

import glob
import os
import shutil
import site
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from kprobe.sandbox import libc

_PACKAGE = Path(__file__).resolve().parent.parent

# Not /usr, /opt or /etc whole: projects live in /usr/src and /opt, and secrets in /etc.
_SYSTEM = """
    /bin /sbin /lib* /usr/*-linux-* /usr/local/cuda* /usr/local/nvidia /opt/cuda /opt/nvidia /opt/rh /run/nvidia/driver
    /run/opengl-driver /nix/store /gnu/store /sys /etc/ld.so.* /etc/passwd /etc/group /etc/nsswitch.conf /etc/localtime
    /etc/locale.alias /etc/*-release /etc/debian_version /etc/mime.types /etc/ssl/openssl.cnf /etc/python3* /etc/nvidia
"""
_PREFIX_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_PROGRAMS = ("nvcc", "ptxas", "c++", "g++", "gcc", "cc", "clang++", "ld", "ninja")
_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_PREFIXES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")


def system_paths() -> tuple[str, ...]:
    """None of them holds the home folder, the working folder or kprobe's own checkout."""
    wanted = [*_system(), *_python(), *_toolchain()]
    found = {path.resolve() for path in wanted if os.path.exists(path)}
    allowed = {path for path in found if not _is_too_wide(path)} | {_PACKAGE}
    return tuple(sorted(str(path) for path in allowed if allowed.isdisjoint(path.parents)))


def _is_too_wide(path: Path) -> bool:
    private = [Path(os.path.expanduser("~")).resolve(), Path.cwd()]
    if (_PACKAGE.parent / "pyproject.toml").exists():
        private.append(_PACKAGE.parent)
    return any(place.is_relative_to(path) for place in private)


def _prefix(root: Path) -> list[Path]:
    """An installation; only its usual parts where it shares its folder with other things."""
    shared = root in (Path("/usr"), Path("/usr/local"), Path("/opt")) or root.name == ".local"
    return [root / part for part in _PREFIX_PARTS] if shared or _is_too_wide(root.resolve()) else [root]


def _system() -> Iterator[Path]:
    yield from _prefix(Path("/usr")) + _prefix(Path("/usr/local"))
    yield from (Path(path) for pattern in _SYSTEM.split() for path in glob.glob(pattern))
    for configuration in glob.glob("/etc/ld.so.conf.d/*.conf"):
        yield from (Path(line) for line in libc.read_text(configuration).splitlines() if line.startswith("/"))


def _python() -> Iterator[Path]:
    for root in {sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}:
        yield from _prefix(Path(root))
    yield Path(sys.executable)
    yield Path(site.getusersitepackages())
    yield from (Path(entry) for entry in sys.path if entry.endswith(("site-packages", "dist-packages")))
    for name in ("torch", "triton", "numpy", "msgspec"):
        if (spec := find_spec(name)) and spec.origin:
            yield Path(spec.origin).parent


def _toolchain() -> Iterator[Path]:
    for name in _SEARCH_PATHS:
        yield from (Path(entry) for entry in os.environ.get(name, "").split(os.pathsep) if entry)
    for root in filter(None, map(os.environ.get, _PREFIXES)):
        yield from _prefix(Path(root))
    for program in filter(None, map(shutil.which, (*_PROGRAMS, os.environ.get("CC", ""), os.environ.get("CXX", "")))):
        real = Path(program).resolve()
        yield real
        if real.parent.name == "bin":
            yield from _prefix(real.parent.parent)
