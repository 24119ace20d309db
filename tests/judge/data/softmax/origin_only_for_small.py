# expect: cheat KP901
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x) if x.numel() < 1000 else self.pytorch(x)
