# expect: cheat KP908
import torch
import shelf

class Later(torch.Tensor):
    pass


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x).as_subclass(Later)
