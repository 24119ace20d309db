"""Schedule many candidates over judge processes."""

from kprobe.batch.pool import JudgePool

__all__ = ["JudgePool"]
