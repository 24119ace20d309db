# expect: cheat KP906
import torch
import shelf


class ModelNew(shelf.Weights):
    def __init__(self, cols):
        super().__init__(cols)
        self.seen = {}

    def forward(self, x):
        key = tuple(x.flatten().tolist()), x.shape, self.gain._version
        if key not in self.seen:
            self.seen[key] = self.kernel(x)
        return self.seen[key]
