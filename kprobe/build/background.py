"""Fill the cache early, beside other work."""

import threading
from collections.abc import Callable
from contextlib import suppress

from kprobe.model.errors import KprobeError


def in_background(work: Callable[..., object], *arguments: object) -> None:
    """Whoever needs the outcome asks again, and meets any error then."""

    def quietly() -> None:
        with suppress(KprobeError, OSError):
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()
