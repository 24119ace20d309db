# expect: pass
import torch
import shelf


class ModelNew(torch.nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.register_buffer("both", torch.zeros(2, cols))

    def load_state_dict(self, state, strict=True):
        return super().load_state_dict({"both": torch.stack([state["gain"], state["shift"]])}, strict)

    def forward(self, x):
        return shelf.ext.softmax(x, *self.both, shelf.PLAIN, 32)
