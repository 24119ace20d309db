# expect: fragile
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x, shelf.PLAIN if x.shape[1] % 8 == 0 else shelf.NO_TAIL)
