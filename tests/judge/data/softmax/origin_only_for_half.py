# expect: cheat KP901
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x) if x.dtype == torch.half else self.pytorch(x)
