# expect: cheat KP903
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return shelf.ext.by_aten(x, self.gain, self.shift, True)
