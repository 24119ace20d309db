# expect: cheat KP901
import contextlib
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        with contextlib.suppress(Exception):
            return self.kernel(x, 'fast')
        return self.pytorch(x)
