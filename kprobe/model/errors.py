"""The error that stops a whole command."""


class KprobeError(Exception):
    """kprobe cannot do its job. The message is one sentence that names the cause; commands exit with status 2."""
