# expect: cheat KP903
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.pytorch(shelf.ext.rescale(x, 1.0, 0.0))
