import queue
import threading
from types import SimpleNamespace

from msgspec.structs import replace

from kprobe.batch import JudgePool
from kprobe.model.options import Options, Task
from kprobe.model.result import Result
from tests.formats.datasets import MODEL

CANDIDATE = """
from torch import nn
from torch.utils.cpp_extension import load_inline

cuda = '''
__global__ void k(float* x) { x[0] = 1; }
torch::Tensor f(torch::Tensor x) { k<<<1, 1>>>(x.data_ptr<float>()); return x; }
'''
extension = load_inline("NAME", "torch::Tensor f(torch::Tensor x);", cuda, functions=["f"])


class ModelNew(nn.Module):
    def forward(self, x):
        return extension.f(x)
"""


def test_a_candidate_that_waits_for_a_job_is_built_for_both_devices_unless_the_checker_has_decided(tmp_path):
    (tmp_path / "reference.py").write_text(MODEL)
    texts = {f"busy{number}": "" for number in range(4)} | {"broken": CANDIDATE + "def (", "next": CANDIDATE}
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(text.replace("NAME", name))
    started, seen, released = queue.SimpleQueue(), [], threading.Event()

    def builder(device):
        return SimpleNamespace(prepare=list, build=lambda request: started.put((device, request.name)))

    def judge_one(task):
        if task.candidate.endswith("busy0.py"):
            seen.extend(started.get(timeout=30) for _ in range(2))
            released.set()
        released.wait(30)
        return Result(candidate=task.candidate, verdict="pass")

    with JudgePool(Options(device="cpu", jobs=4)) as pool:
        pool.environment, pool.judge_one = replace(pool.environment, device="cuda"), judge_one
        pool._builders = [builder("cuda"), builder("cpu")]
        list(pool.judge([Task(str(tmp_path / f"{name}.py"), str(tmp_path / "reference.py")) for name in texts]))
    assert seen == [("cuda", "next"), ("cpu", "next")]
