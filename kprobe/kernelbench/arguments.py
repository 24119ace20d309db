"""KernelBench's words for backends and precisions."""

from kprobe.model.errors import KprobeError
from kprobe.model.options import Precision

_PRECISIONS: dict[str, Precision] = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


def check_backend(backend: str) -> None:
    if str(backend).lower() not in ("cuda", "triton"):
        raise KprobeError(f"`backend` {backend!r} cannot be honoured: kprobe judges 'cuda' and 'triton'.")


def to_precision(precision: object) -> Precision:
    """From a `torch.dtype` or a name."""
    name = str(precision).lower().removeprefix("torch.")
    for short, full in _PRECISIONS.items():
        if name in (short, full):
            return full
    raise KprobeError(f"`precision` {precision!r} cannot be honoured: use {', '.join(_PRECISIONS)}.")
