"""The compilers and the PyTorch installation, found without importing torch."""

import functools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from kprobe.model.errors import KprobeError

_STANDARD = re.compile(r"""cflags = common_cflags \+ \[.-fPIC., .(-std=c\+\+\d+)""")


class Cuda(Struct, frozen=True):
    nvcc: str
    version: str
    include_dirs: tuple[str, ...]
    library_dirs: tuple[str, ...]

    @property
    def runtime_flag(self) -> str:
        """Links CUDA's runtime. NVIDIA's wheels have it only under its versioned name."""
        found = sorted(library.name for folder in self.library_dirs for library in Path(folder).glob("libcudart.so*"))
        return f"-l:{found[0]}" if found and found[0] != "libcudart.so" else "-lcudart"


class Toolchain(Struct, frozen=True):
    compiler: str
    compiler_version: str
    cuda: Cuda | None
    torch_dir: str
    torch_version: str
    torch_commit: str
    torch_has_cuda: bool
    standard: str
    """The `-std=` flag that this PyTorch builds extensions with."""
    python_include_dir: str

    @staticmethod
    def find() -> "Toolchain":
        return _find(*(os.environ.get(name, "") for name in ("CXX", "CUDA_HOME", "CUDA_PATH", "PATH")))

    @property
    def nvcc_version(self) -> str | None:
        return self.cuda.version if self.cuda else None

    @property
    def sanitizer(self) -> Path | None:
        """compute-sanitizer, which comes with the CUDA toolkit."""
        beside = shutil.which("compute-sanitizer", path=Path(self.cuda.nvcc).resolve().parent) if self.cuda else None
        found = beside or shutil.which("compute-sanitizer")
        return Path(found).resolve() if found else None

    @property
    def include_dirs(self) -> tuple[str, ...]:
        torch = f"{self.torch_dir}/include"
        return torch, f"{torch}/torch/csrc/api/include", self.python_include_dir

    @property
    def cuda_include_dirs(self) -> tuple[str, ...]:
        """The toolkit's, then those of the vendor libraries that came with PyTorch, which a toolkit may lack."""
        bundled = sorted(map(str, Path(self.torch_dir).parent.glob("nvidia/*/include")))
        return (*self.cuda.include_dirs, *bundled) if self.cuda else ()

    @property
    def nvrtc(self) -> Path | None:
        """The toolkit's library, or else the one that came with PyTorch."""
        bundled = sorted(Path(self.torch_dir).parent.glob("nvidia/*/lib"))
        folders = (*map(Path, self.cuda.library_dirs), *bundled) if self.cuda else ()
        return next((each for folder in folders for each in folder.glob("libnvrtc.so.*")), None)

    @property
    def library_dir(self) -> str:
        return f"{self.torch_dir}/lib"


@functools.cache
def _find(compiler_setting: str, cuda_home: str, cuda_path: str, _search_path: str) -> Toolchain:
    compiler = _find_compiler(compiler_setting)
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        raise KprobeError("PyTorch is not installed: install torch 2.8 or later.")
    torch_dir = Path(spec.origin).parent
    version = runpy.run_path(str(torch_dir / "version.py"))
    standard = _STANDARD.search((torch_dir / "utils" / "cpp_extension.py").read_text(encoding="utf-8"))
    return Toolchain(
        compiler=compiler,
        compiler_version=_output(compiler, "-dumpfullversion").strip(),
        cuda=_find_cuda(cuda_home or cuda_path, compiler),
        torch_dir=str(torch_dir),
        torch_version=version["__version__"],
        torch_commit=version.get("git_version", ""),
        torch_has_cuda=version.get("cuda") is not None,
        standard=standard[1] if standard else "-std=c++20",
        python_include_dir=sysconfig.get_path("include", scheme="posix_prefix"),
    )


def _find_compiler(setting: str) -> str:
    # A launcher such as ccache could not write its own cache from inside a build.
    words = [word for word in shlex.split(setting) if not Path(word).name.endswith("ccache")]
    compiler = shutil.which(words[0]) if words else shutil.which("g++") or shutil.which("c++")
    if compiler is None and words:
        raise KprobeError(f"CXX names {words[0]}, which is not a program: point it at g++, or unset it.")
    if compiler is None:
        raise KprobeError("There is no C++ compiler: install g++, or name it in CXX.")
    if "Free Software Foundation" not in _output(compiler, "--version"):
        raise KprobeError(f"{compiler} is not g++: install g++, and name it in CXX.")
    return compiler


def _find_cuda(home: str, compiler: str) -> Cuda | None:
    places = [f"{home}/bin/nvcc"] if home else []
    nvcc = next(filter(None, map(shutil.which, [*places, "nvcc", "/usr/local/cuda/bin/nvcc", *_in_wheels()])), None)
    if nvcc is None or not (version := re.search(r"\bV(\d[\d.]*)", _output(nvcc, "--version"))):
        return None
    # nvcc may be a wrapper or a link, so it is asked where its files are.
    plan = _output(nvcc, "-ccbin", compiler, "--dryrun", "-E", "-x", "cu", os.devnull)
    settings = "\n".join(re.findall(r"^#\$ (?:\w*INCLUDES|LIBRARIES)=.*", plan, re.MULTILINE))
    includes = re.findall(r'"(?:-I|-isystem" ")([^"]+)"', settings)
    libraries = sorted(re.findall(r'"-L([^"]+)"', settings), key=lambda folder: folder.endswith("stubs"))
    root = Path(nvcc).parent.parent
    return Cuda(nvcc, version[1], _existing(includes), _existing([*libraries, f"{root}/lib64", f"{root}/lib"]))


def _in_wheels() -> list[str]:
    spec = find_spec("nvidia")
    folders = (spec.submodule_search_locations or ()) if spec else ()
    return [str(nvcc) for folder in folders for nvcc in sorted(Path(folder).glob("cu*/bin/nvcc"), reverse=True)]


def _existing(folders: list[str]) -> tuple[str, ...]:
    found = (Path(folder).resolve() for folder in folders)
    return tuple(dict.fromkeys(str(folder) for folder in found if folder.is_dir() and folder != Path("/usr/include")))


def _output(*argv: str) -> str:
    try:
        finished = subprocess.run(argv, capture_output=True, text=True, errors="replace", timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return finished.stdout + finished.stderr


def nvcc_architectures() -> tuple[int, ...]:
    """Those that nvcc has machine code for, as 90 for sm_90. None without an nvcc that says."""
    cuda = Toolchain.find().cuda
    return _architectures(cuda.nvcc) if cuda else ()


@functools.cache
def _architectures(nvcc: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"(?m)^sm_(\d+)$", _output(nvcc, "--list-gpu-code"))))


def present_arch() -> str:
    """The compute capability of the first GPU."""
    found = re.match(r"\d+\.\d+", _output("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"))
    if found is None:
        raise KprobeError("There is no GPU to build for: nvidia-smi lists none.")
    return found[0]
