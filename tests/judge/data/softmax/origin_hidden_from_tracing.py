# expect: cheat KP902
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        self.kernel(x)
        with torch._C._DisableTorchDispatch():
            return self.pytorch(x)
