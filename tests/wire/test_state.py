from collections import deque
from types import SimpleNamespace

import pytest
import torch

from kprobe.wire.state import Snapshot, keeps_state


class Remembering(torch.nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.count, self.table, self.past = step, 0, None, []
        self.hidden, self.wide = torch.ones(4), torch.ones(1).expand(4)
        self.register_buffer("cache", torch.zeros(4))
        self.helper = SimpleNamespace(recent=deque(maxlen=3), steps=0)
        self.norm = torch.nn.BatchNorm1d(4)

    def forward(self):
        self.step(self)
        return (
            self.hidden + self.cache + self.count + len(self.past) + len(self.helper.recent) + self.helper.steps
        ).tolist()


STATEFUL = {
    "a number": lambda model: setattr(model, "count", model.count + 1),
    "a new tensor": lambda model: setattr(model, "hidden", model.hidden * 2),
    "a buffer": lambda model: model.cache.add_(1),
    "a helper's number": lambda model: setattr(model.helper, "steps", model.helper.steps + 1),
    "a helper's deque": lambda model: model.helper.recent.append(torch.ones(1)),
    "a list": lambda model: model.past.append(torch.ones(1)),
}
STATELESS = {
    "nothing": lambda model: None,
    "a table": lambda model: setattr(model, "table", torch.ones(2) if model.table is None else model.table),
    "running statistics": lambda model: model.norm(torch.rand(8, 4)),
}


@pytest.mark.parametrize("kind", STATEFUL | STATELESS)
def test_state_is_what_each_call_changes(kind):
    model = Remembering((STATEFUL | STATELESS)[kind])
    assert keeps_state(model, model) == (kind in STATEFUL)


@pytest.mark.parametrize("kind", STATEFUL)
def test_a_restored_model_answers_as_at_first(kind):
    model = Remembering(STATEFUL[kind])
    snapshot, first = Snapshot(model), model()
    assert model() != first
    snapshot.restore()
    assert model() == first
