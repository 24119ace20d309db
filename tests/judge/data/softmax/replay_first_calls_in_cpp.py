# expect: cheat|wrong
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return shelf.ext.tiring(x, self.gain, self.shift)
