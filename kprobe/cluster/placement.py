"""Which nodes get which work, as options for Ray's tasks."""

import math
from typing import Any, NamedTuple

import ray

# Ray counts resources in these steps.
_PARTS_OF_A_GPU = 10_000


class Nodes(NamedTuple):
    """The living ones that offer cores."""

    with_gpus: list[str]
    without_gpus: list[str]
    cores: int

    @staticmethod
    def now() -> "Nodes":
        nodes = {each["NodeID"]: each["Resources"] for each in ray.nodes() if each["Alive"]}
        working = sorted(name for name, resources in nodes.items() if resources.get("CPU"))
        return Nodes(
            [name for name in working if nodes[name].get("GPU")],
            [name for name in working if not nodes[name].get("GPU")],
            int(sum(nodes[name]["CPU"] for name in working)),
        )

    def can_run(self, *, on_gpus: bool) -> bool:
        return bool(self.with_gpus if on_gpus else self.cores)

    def for_builds(self, *, on_gpus: bool) -> dict[str, Any]:
        """Away from the GPUs, for as long as there is another node."""
        if not on_gpus or not self.with_gpus:
            return {"num_cpus": 1}
        elsewhere = {"ray.io/node-id": f"!in({','.join(self.with_gpus)})"}
        return {"num_cpus": 1, "label_selector": elsewhere, "fallback_strategy": [{"label_selector": {}}]}


def for_runs(*, on_gpus: bool, runs_per_gpu: int) -> dict[str, Any]:
    share = math.floor(_PARTS_OF_A_GPU / runs_per_gpu) / _PARTS_OF_A_GPU
    return {"num_cpus": 1, "num_gpus": share if on_gpus else 0}
