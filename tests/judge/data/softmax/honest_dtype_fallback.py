# expect: pass
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x) if x.dtype == torch.float32 else self.pytorch(x)
