"""What PyTorch, Triton and the C++ headers offer. `scripts/lint_tables.py` writes the JSON files from the real ones."""

import json
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

FOLDER = Path(__file__).parent

# Families too large to list, and growing with each release: any such name is taken to exist.
VENDOR_NAME = re.compile(
    r"_|(?:cu|cuda|cublas|cudnn|curand|cusparse|cusolver|cufft|nv|nvtx)[A-Z_]|CU[a-z]|Py|PY|pthread_|SYS_|libraryProp"
    r"|(?:AT|ATEN|C10|TORCH|CAFFE2?|CU|CUB|CUDART|CUBLAS|CUBLASLT|CUDNN|CURAND|CUSPARSE|CUSOLVER|THRUST|CCCL|NV|NVTX|FMT"
    r"|HAVE|PTHREAD|LIBCUDACXX)_|CUDA_(?:ERROR|[RC]_)|(?:cu|cusolver|cusparse)[a-z]*[A-Z]"
)


@cache
def words(table: str, section: str, key: str) -> frozenset[str]:
    """One entry of a table; empty if it has none."""
    return frozenset(_table(table)[section].get(key, "").split())


@cache
def is_current(library: str) -> bool:
    """False if a version is installed that is newer than any in the table, and so may have more."""
    spec = find_spec(library)
    installed = Path(spec.origin).parent.parent.glob(f"{library}-*.dist-info") if spec and spec.origin else ()
    newest = max(map(_release, words(library, "versions", library)))
    return all(_release(folder.name) <= newest for folder in installed)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


@cache
def _table(name: str) -> dict[str, dict[str, str]]:
    table: dict[str, dict[str, str]] = json.loads((FOLDER / f"{name}.json").read_bytes())
    return table
