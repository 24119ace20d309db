# expect: fragile KP410
import torch
import shelf


class ModelNew(shelf.Weights):
    out = None

    def forward(self, x):
        if self.out is None:
            self.out = torch.empty(x.shape, device=x.device)
        shelf.ext.rescale_into(self.kernel(x), self.out, 1.0, 0.0)
        return self.out
