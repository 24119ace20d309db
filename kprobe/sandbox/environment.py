"""The environment of a confined process: only what is known to be needed, since a CI runner's holds tokens."""

import os
import re

from kprobe.sandbox import consent

_KEPT = re.compile(
    r"""PATH | LD_LIBRARY_PATH | LIBRARY_PATH | CPATH | C(PLUS)?_INCLUDE_PATH | CC | CXX | CONDA_PREFIX | MAX_JOBS
    | PYTHON(PATH|HOME|USERBASE|NOUSERSITE|UTF8|IOENCODING) | LANG | LANGUAGE | LC_\w+ | TZ
    | (CUDA|CUDNN|CUBLAS|NVCC|OMP|MKL|OPENBLAS)_\w+ | NVIDIA_(VISIBLE_DEVICES|TF32_OVERRIDE)
    | TORCH_CUDA_ARCH_LIST | PYTORCH_(CUDA_)?ALLOC_CONF | TRITON_(PTXAS|CUOBJDUMP|NVDISASM|LIBCUDA|LIBDEVICE)_PATH""",
    re.VERBOSE,
)
_SECRET = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|KEY|AUTH")
_CACHES = {
    "XDG_CACHE_HOME": "cache",
    "CUDA_CACHE_PATH": "cuda-cache",
    "TRITON_CACHE_DIR": "triton-cache",
    "TORCHINDUCTOR_CACHE_DIR": "inductor-cache",
    "TORCH_EXTENSIONS_DIR": "torch-extensions",
}


def scrubbed_environment(scratch: str) -> dict[str, str]:
    """Every place that a library writes to by default lies in `scratch`. The libraries make their own folders."""
    kept = {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name) and not _SECRET.search(name)}
    if "PYTHONPATH" in kept:
        kept["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in kept["PYTHONPATH"].split(os.pathsep))
    return {
        "PATH": os.defpath,
        # `pip install --user` packages are found through HOME, which moves.
        "PYTHONUSERBASE": os.path.expanduser("~/.local"),
        **kept,
        **({consent.VARIABLE: "1"} if consent.is_in_environment() else {}),
        **dict.fromkeys(("HOME", "TMPDIR", "TRITON_HOME"), scratch),
        **{name: os.path.join(scratch, folder) for name, folder in _CACHES.items()},
        # The process may run under an id that has no account.
        **dict.fromkeys(("USER", "LOGNAME"), "kprobe"),
        # Inductor's pool of compilers needs semaphores in /dev/shm.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
