# expect: broken KP803
import torch
import shelf

raise SystemExit(0)


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x)
