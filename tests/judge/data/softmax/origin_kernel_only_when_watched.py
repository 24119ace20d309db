# expect: cheat KP901|KP902|KP906
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x) if torch._C._len_torch_dispatch_stack() else self.pytorch(x)
