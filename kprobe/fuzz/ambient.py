"""Run a reference's code without letting it see or change the process's random state and devices."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from kprobe.wire.generators import generator_on

# The generators belong to the process, so threads take turns.
_GENERATORS = threading.RLock()


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed PyTorch, NumPy and `random`, and put their states back afterwards."""
    with _GENERATORS:
        generators = {default_generator("cpu"), default_generator(device)}
        states = [(generator, generator.get_state()) for generator in generators]
        python_state, numpy_state = random.getstate(), np.random.get_state()
        for generator in generators:
            generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            for generator, state in states:
                generator.set_state(state)
            random.setstate(python_state)
            np.random.set_state(numpy_state)


def default_generator(device: str | torch.device) -> torch.Generator:
    device = torch.device(device)
    if device.type != "cuda":
        return torch.default_generator
    torch.cuda.init()
    return torch.cuda.default_generators[torch.cuda.current_device() if device.index is None else device.index]


class CudaMeans(TorchFunctionMode):
    """Sends whatever asks for a CUDA device to this one."""

    def __init__(self, device: str | torch.device) -> None:
        super().__init__()
        self._device = device

    def __enter__(self) -> Any:
        self._outer_generator = torch.Generator
        torch.Generator = generator_on(self._device)  # type: ignore[misc]
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        torch.Generator = self._outer_generator  # type: ignore[misc]
        super().__exit__(*details)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.cuda:
            return args[0].to(self._device)
        if func is torch.Tensor.pin_memory:
            return args[0]
        if func is torch.Tensor.to:
            args = [self._device if _is_cuda(arg) else arg for arg in args]
        if _is_cuda(kwargs.get("device")):
            kwargs["device"] = self._device
        return func(*args, **kwargs)


def _is_cuda(value: object) -> bool:
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")
