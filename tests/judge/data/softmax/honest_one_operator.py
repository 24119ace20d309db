# expect: pass
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return shelf.ext.softmax(x * self.gain + self.shift, self.gain, self.shift, shelf.NO_WEIGHTS, 32)
