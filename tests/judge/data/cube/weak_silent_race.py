# expect: wrong KP402; gpu only
import torch
import kernels


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return kernels.cube(x, 1)
