"""Run the reference as a sloppy but honest kernel would: each operator's result gets the error that it may have.

Where the noise reaches the output amplified (cancellation, a threshold, a deep net), so would a kernel's rounding.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn.attention import SDPBackend, sdpa_kernel

from kprobe.oracle import operators
from kprobe.oracle.bounds import real
from kprobe.oracle.call import AtenCall, inexact
from kprobe.oracle.errors import Errors
from kprobe.oracle.exact import where_exact
from kprobe.oracle.narrow import Narrow
from kprobe.oracle.noise_random import NoiseRandom
from kprobe.oracle.ties import Ties, is_selection
from kprobe.wire.nested import tensors_in
from kprobe.wire.operators import DispatchMode


class NoiseMode(DispatchMode):
    def __init__(
        self,
        rng: NoiseRandom,
        ties: Ties,
        *,
        tf32: bool,
        narrow: Narrow | None = None,
        only_ties: bool = False,
        coarse: bool = False,
        before_each: Callable[[], None] | None = None,
    ) -> None:
        """A `coarse` run leaves out the rounding of float32, which in a narrow problem seldom matters."""
        super().__init__()
        self._before_each, self._coarse = before_each, coarse
        self._ties, self._errors = ties, Errors(rng, tf32=tf32, narrow=narrow, coarse=coarse)
        self._only_ties = only_ties
        self._has_rounded = self.saw_jump = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None) -> Any:
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs or {})
        if self._before_each:
            self._before_each()
        name = func.overloadpacket.__name__
        call = AtenCall(name.rstrip("_"), func, args, kwargs or {})
        operands = inexact(args)
        if is_selection(call):
            self.saw_jump = True
            return self._ties.select(call, is_exact=not self._has_rounded)
        if not operands or self._only_ties or "out" in call.kwargs or any(map(_is_opaque, operands)):
            return call()
        if call.name in operators.EXACT and not call.argument("reduce"):
            result = call()
            self.saw_jump |= len(inexact(result)) != len(tensors_in(result)) or any(map(_is_opaque, inexact(result)))
            return result
        self._has_rounded = True
        if name.endswith("_"):
            return args[0].copy_(self._noisy(call._replace(spares_operand=True)))
        return self._noisy(call)

    def _noisy(self, call: AtenCall) -> Any:
        if (result := self._stepped(call)) is not None:
            self.saw_jump = True
            return result
        # Running statistics must move once, so only the run in parts gets the real ones.
        result = call(torch.clone if "batch_norm" in call.name and _has_parts(call) else None)
        outputs = inexact(result)
        self.saw_jump |= not outputs or call.name.startswith(operators.SAMPLERS)
        if outputs and outputs[0].numel() and not (self._coarse and _rounds_finely(call, outputs[0])):
            try:
                self._disturb(call, outputs)
            except (RuntimeError, TypeError, ValueError, IndexError):  # a form of the operator that has no model
                for output in map(real, outputs):
                    _add(output, self._errors.mixed(output))
        return result

    def _stepped(self, call: AtenCall) -> Any:
        """The result of an operator that is exact but not continuous; None for any other."""
        if call.name in operators.UNSTABLE:
            return self._ties.shuffled(call)
        if call.name == "histc" and (low := call.argument("min", 0)) < (high := call.argument("max", 0)):
            # Whether a value is in range is decided by comparing, which is exact.
            return call(lambda x: torch.where((x > low) & (x < high), self._errors.nudged(x).clamp(low, high), x))
        if call.name in operators.QUOTIENT_STEPS or call.argument("rounding_mode") or call.argument("decimals"):
            return call(self._errors.nudged)
        return call() if call.name in operators.STEPS else None

    def _disturb(self, call: AtenCall, outputs: list[torch.Tensor]) -> None:
        if _has_parts(call):
            self._recompute_in_parts(call, outputs)
        else:
            for output, error in zip(map(real, outputs), self._errors.of(call, outputs), strict=False):
                total = error + (self._errors.of_storing if output.element_size() < 4 else self._errors.of_saving)(
                    output
                )
                _add(output, total if (exact := where_exact(call, output)) is None else total.masked_fill(exact, 0.0))

    def _recompute_in_parts(self, call: AtenCall, outputs: list[torch.Tensor]) -> None:
        with self:
            parts = inexact(decomposition_table[call.function](*call.args, **call.kwargs))
        for output, noisy in zip(outputs, parts, strict=False):
            if output.numel() == noisy.numel():
                output.copy_(noisy.reshape(output.shape))


@contextmanager
def unfused(model: torch.nn.Module) -> Iterator[None]:
    """Make attention and recurrent layers run as their parts, which the noise can get between."""
    with ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        if any(isinstance(module, torch.nn.RNNBase) for module in model.modules()):
            backends: list[Any] = [torch.backends.mkldnn, torch.backends.cudnn]
            for backend in backends:
                stack.callback(setattr, backend, "enabled", backend.enabled)
                backend.enabled = False
        yield


def _rounds_finely(call: AtenCall, output: torch.Tensor) -> bool:
    is_product = call.name in operators.PRODUCTS or call.name in operators.CONVOLUTIONS
    return output.element_size() >= 4 and not is_product and not _has_parts(call)


def _has_parts(call: AtenCall) -> bool:
    return call.name in operators.COMPOSITE and call.function in decomposition_table and not call.spares_operand


def _add(output: torch.Tensor, error: torch.Tensor) -> None:
    output.copy_(error.nan_to_num_(0.0, 0.0, 0.0).add_(output))


def _is_opaque(tensor: torch.Tensor) -> bool:
    return tensor.layout != torch.strided or tensor.element_size() == 1
