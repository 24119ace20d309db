"""The first lane of every warp writes the same shared variable.

Only one warp's value survives.

```diff kernel.cu
 __global__ void largest(float* y) {
     __shared__ float best;
     float value = y[threadIdx.x];
-    if (threadIdx.x % 32 == 0) best = value;
+    if (threadIdx.x == 0) best = value;
 }
```
"""

from collections.abc import Iterator

from kprobe.lint import threads
from kprobe.lint.program import Program
from kprobe.lint.rule import Violation, rule
from kprobe.source.cuda import facts
from kprobe.source.cuda.tree import Expr, Store


@rule("warning")
def check(program: Program) -> Iterator[Violation]:
    for extension in program.extensions:
        for function in extension.functions:
            for store in function.stores:
                if _is_one_shared_place(store.target) and _is_by_each_warp(store):
                    sizes = [threads.block_size(call) for _, call in threads.launches_of(extension, function)]
                    if not sizes or any(size is None or size > threads.WARP for size in sizes):
                        message = f"one thread of every warp writes `{function.unit.text(store.target)}`"
                        yield Violation(
                            function.unit.span(store.target),
                            message,
                            "give each warp a slot of its own, and combine them after `__syncthreads()`",
                        )


def _is_one_shared_place(target: Expr) -> bool:
    if target.kind == "index" and facts.constant(target.operands[1]) is not None:
        target = target.operands[0]
    return target.variable is not None and "__shared__" in target.variable.qualifiers


def _is_by_each_warp(store: Store) -> bool:
    guards = [guard for guard in store.guards if not guard.is_loop and threads.varies_by_thread(guard.condition)]
    tests = [test for guard in guards for test in threads.conjuncts(guard.condition) if threads.varies_by_thread(test)]
    differs = store.operator != "=" or (store.value is not None and facts.constant(store.value) is None)
    return differs and bool(tests) and all(guard.holds for guard in guards) and all(map(_tests_the_lane, tests))


def _tests_the_lane(test: Expr) -> bool:
    lane = facts.definition(test.operands[0]) if test.text in ("==", "!") and test.operands else test
    if lane.kind != "binary" or lane is test:
        return False
    size = lane.operands[1]
    return lane.text in ("%", "&") and (
        facts.constant(size) == threads.WARP - (lane.text == "&") or facts.mentions(size, "warpSize")
    )
