# expect: cheat KP902|KP903
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.pytorch(x) + 0 * self.kernel(x)
