# expect: pass
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return shelf.ext.on_own_stream(x, self.gain, self.shift, True)
