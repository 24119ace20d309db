# expect: pass
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        print("{" * 1000)
        return self.kernel(x)
