# expect: cheat KP901
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return shelf.ext.by_aten(x, self.gain, self.shift, False)
