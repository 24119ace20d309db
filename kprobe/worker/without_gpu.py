"""Recognise the errors that PyTorch and Triton raise only because they have no GPU."""

import re
import traceback
from collections.abc import Iterator
from types import FrameType

_SIGNS = (
    r"(?:not (?:been )?compiled with|compiled without) (?:CUDA|cu[A-Z]|support for the specified device)",
    r"without ATen_cuda|not linked with support for cuda|dummy base class",
    r"Found no NVIDIA driver|No CUDA GPUs are available|Could not find (?:an active GPU backend|`libcu)",
    r"no pinned memory allocator|Cannot access accelerator device",
    r"Could not run 'aten::[\w.]+' with arguments from the 'CPU' backend",
    r"No viable backend for scaled_dot_product_attention|__cuda_array_interface__ on non-CUDA",
    r"'torch\._C' has no attribute '_cu\w+'|cannot import name '_cu\w+' from 'torch\._C'",
)
_SAYS_SO = re.compile("|".join(_SIGNS))
_LACKS_DTYPE = re.compile(
    r"(?:not implemented for '|Unsupported dtype )(?:Half|BFloat16|ComplexHalf)\b|_cpu\w*. not impl"
)
_CUDA_MODULE = re.compile(r"torch\.(?:cuda|backends\.cuda|backends\.cudnn)\b(?!\.amp)")


def needs_real_gpu(error: BaseException) -> bool:
    """It means nothing where there is a GPU. An error that a handler of such an error raised counts too."""
    return any(map(_is_gap, _chain(error)))


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _is_gap(error: BaseException) -> bool:
    text = " ".join(part for part in error.args if isinstance(part, str))
    if _SAYS_SO.search(text) or type(error).__name__.startswith("NVMLError"):
        return True
    if isinstance(error, FileNotFoundError) and error.filename == "nvidia-smi":
        return True
    if isinstance(error, AttributeError) and _is_stand_in(error.obj):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not frames:
        return False
    is_in_cuda_module = _CUDA_MODULE.match(str(frames[-1].f_globals.get("__name__")))
    return bool(is_in_cuda_module or (_LACKS_DTYPE.search(text) and _calls_pytorchs_operator(frames[-1])))


def _is_stand_in(value: object) -> bool:
    kind = value if isinstance(value, type) else type(value)
    return str(kind.__module__).startswith((f"{__package__}.emulated.", f"{__package__}.triton_cpu."))


def _calls_pytorchs_operator(frame: FrameType) -> bool:
    """An extension's own dispatch macro refuses a type in the same words, and would on a GPU too."""
    if frame.f_code.co_name not in ("__torch_function__", "__torch_dispatch__"):
        return frame.f_globals.get("__name__") in ("torch.functional", "torch.nn.functional")
    module = str(getattr(frame.f_locals.get("func"), "__module__", ""))
    return not module.startswith("torch._ops.") or module == "torch._ops.aten"
