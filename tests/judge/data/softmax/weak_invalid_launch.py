# expect: wrong KP406
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x, threads=2048)
