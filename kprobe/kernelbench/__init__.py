"""Stand-ins for KernelBench's two checks. They take its arguments and give its fields."""

from kprobe.kernelbench.evaluation import eval_kernel_against_ref
from kprobe.kernelbench.record import KernelExecResult
from kprobe.kernelbench.static import validate_kernel_static

__all__ = ["KernelExecResult", "eval_kernel_against_ref", "validate_kernel_static"]
