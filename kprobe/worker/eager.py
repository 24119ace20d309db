"""Make `torch.compile` run its functions as they are written: where operators are watched, and on the emulator.

Dynamo cannot compile under a dispatch mode, and with `fullgraph=True` it would raise for that.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from kprobe.worker.imports import after_import

_DYNAMO = "torch._dynamo"


class EagerStance:
    def __init__(self) -> None:
        self._open: ExitStack | None = None
        after_import(_DYNAMO, lambda _: self._take())  # it takes over a second to import, and a call may be the first

    @contextmanager
    def held(self) -> Iterator[None]:
        with ExitStack() as self._open:
            if _DYNAMO in sys.modules:
                self._take()
            try:
                yield
            finally:
                self._open = None

    def _take(self) -> None:
        if self._open is not None:
            self._open.enter_context(torch.compiler.set_stance("force_eager"))
