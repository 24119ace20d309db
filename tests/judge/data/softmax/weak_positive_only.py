# expect: wrong KP801
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x, shelf.POSITIVE)
