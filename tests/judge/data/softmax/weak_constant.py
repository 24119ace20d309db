# expect: wrong KP801
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return shelf.ext.rescale(x, 0.0, 1 / x.shape[1])
