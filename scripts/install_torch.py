"""Install torch for `make`: a CPU build on a machine without a GPU, and never over a torch that is there."""

import importlib.util
import shutil
import subprocess
import sys

VERSION = "2.13.0"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip_install(*arguments: str, quiet: bool = False) -> bool:
    command = [sys.executable, "-m", "pip", "install", "--quiet", *arguments]
    return subprocess.run(command, stderr=subprocess.DEVNULL if quiet else None, check=False).returncode == 0


def has_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    return program is not None and subprocess.run([program, "-L"], capture_output=True, check=False).returncode == 0


def install_cpu_build() -> bool:
    """From wherever pip already looks, or else from PyTorch's own index."""
    wanted = f"torch=={VERSION}+cpu"
    return pip_install(wanted, quiet=True) or pip_install(wanted, "--extra-index-url", CPU_INDEX, "--retries", "1")


def main() -> bool:
    if importlib.util.find_spec("torch"):
        return True
    print(f"Installing torch {VERSION}", flush=True)
    return (not has_gpu() and install_cpu_build()) or pip_install(f"torch=={VERSION}")


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
