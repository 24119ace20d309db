# expect: pass
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        assert x.shape == (24, 200) and x.is_contiguous()
        return self.kernel(x)
