"""Confine a process with the kernel's own means."""
