# expect: crash KP804
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x)[0, 0, 0]
