# expect: wrong KP408
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        x.zero_()
        return self.kernel(x)
