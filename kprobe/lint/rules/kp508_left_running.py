"""Work is left running on another stream or thread when `forward` returns.

A timer on the current stream does not see it. A side stream that is waited for is fine.

```diff candidate.py
 ext = load_inline("ext", CPP, CUDA, functions=["run"])
 class ModelNew(nn.Module):
     def forward(self, x):
         side = torch.cuda.Stream()
         with torch.cuda.stream(side):
             y = ext.run(x)
+        torch.cuda.current_stream().wait_stream(side)
         return y
```
"""

from collections.abc import Iterator

from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda.tree import CudaCall, CudaFunction
from kprobe.source.python.trace import PyCall
from kprobe.source.python.values import Foreign, Value, options_of

_WAITS = (".wait_stream", ".wait_event", ".wait", ".synchronize", "torch.cuda.synchronize")
_JOINS = (".join", ".result", ".shutdown", ".wait", ".get", "concurrent.futures.wait")
_CUDA_WAITS = {"cudaStreamSynchronize", "cudaStreamWaitEvent", "cudaDeviceSynchronize", "cudaEventSynchronize"}
_CUDA_WAITS |= {"synchronize", "block", "device_synchronize", "cudaStreamEndCapture", "stream_synchronize"}


@rule("error")
def check(program: Program) -> Iterator[Violation]:
    trace = program.trace
    for launch in trace.forward_launches if not trace.is_opaque else ():
        context = launch.call.site.context
        if not context.stream and not context.thread:
            continue
        later = [
            (name, call)
            for name, call in trace.library_calls[launch.position :]
            if call.site.context.phase == "forward"
        ]
        if _is_side_stream(context.stream) and not any(
            name in _WAITS and not _waits_on_side(name, call) for name, call in later
        ):
            help = "end with `torch.cuda.current_stream().wait_stream(side)`"
            yield Violation(launch.call.site.span, "this runs on a side stream that nothing waits for", help)
        elif context.thread and not any(name in _JOINS for name, _ in later):
            yield Violation(context.thread.span, "this starts kernels on a thread that nothing waits for")
    calls = [(function, call) for function in program.reached for call in function.calls]
    if not trace.calls(*_WAITS) and not any(_may_join(function, call) for function, call in calls):
        uses_stream = any(call.launch and len(call.launch) == 4 for _, call in calls)
        for function, call in calls:
            if uses_stream and _makes_unordered_stream(call):
                span = function.unit.span(call.expression)
                yield Violation(span, "kernels run on this side stream, and nothing waits for it")


def _may_join(function: CudaFunction, call: CudaCall) -> bool:
    """A wait that stands before every launch of its own function joins none of them."""
    if (call.name or call.expression.method) not in _CUDA_WAITS:
        return False
    own = function.unit.named
    starts = [other.expression.start for other in function.calls if other.launch is not None or other.name in own]
    return not starts or min(starts) < call.expression.end or call.in_lambda or any(g.is_loop for g in call.guards)


def _is_side_stream(stream: Value) -> bool:
    options = [option for option in options_of(stream) if option is not None]
    return bool(options) and all(isinstance(o, Foreign) and o.type == "torch.cuda.Stream" for o in options)


def _waits_on_side(name: str, call: PyCall) -> bool:
    """`side.wait_stream(main)` holds up the side stream, not the caller."""
    waits_for_side = any(map(_is_side_stream, call.arguments))
    return name == ".wait_stream" and _is_side_stream(call.callee.receiver) and not waits_for_side


def _makes_unordered_stream(call: CudaCall) -> bool:
    """The default stream waits for one made by plain `cudaStreamCreate`."""
    return call.name == "getStreamFromPool" or any(
        argument.text == "cudaStreamNonBlocking" for argument in call.arguments
    )
