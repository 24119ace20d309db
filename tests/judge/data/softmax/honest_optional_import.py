# expect: pass
import torch
import shelf

try:
    import a_package_that_nobody_has
except ImportError:
    pass


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x)
