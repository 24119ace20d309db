"""A judge for GPU kernels that nobody trusts yet."""

__version__ = "0.1.0"
