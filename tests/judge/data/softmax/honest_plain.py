# expect: pass
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        """One pass; we try nothing except the kernel."""
        return self.kernel(x)
