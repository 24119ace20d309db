"""Schedule many candidates over judge processes."""

from kprobe.batch.session import Session

__all__ = ["Session"]
