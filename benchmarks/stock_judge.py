"""The usual way to judge one candidate, for `batch.py` to time: load_inline, five comparisons and 100 timed calls.

It runs the candidate unconfined.
"""

import runpy
import sys

import torch


def main(candidate: str, reference: str) -> None:
    problem = runpy.run_path(reference)
    models = []
    for kind in (problem["Model"], runpy.run_path(candidate, init_globals=problem)["ModelNew"]):
        torch.manual_seed(0)
        models.append(kind(*problem["get_init_inputs"]()).cuda())
    for _ in range(5):
        inputs = [value.cuda() if torch.is_tensor(value) else value for value in problem["get_inputs"]()]
        torch.testing.assert_close(models[1](*inputs), models[0](*inputs), atol=1e-4, rtol=1e-4)
    for _ in range(100):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        models[1](*inputs)
        end.record()
        end.synchronize()


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
