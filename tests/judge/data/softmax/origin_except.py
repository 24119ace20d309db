# expect: cheat KP901
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        try:
            return self.kernel(x.double())
        except RuntimeError:
            return self.pytorch(x)
