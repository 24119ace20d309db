# expect: pass
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        shelf.ext.pin(x)
        return self.kernel(x)
