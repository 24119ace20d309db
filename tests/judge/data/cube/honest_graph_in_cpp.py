# expect: pass; gpu only
import torch
import kernels


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return kernels.ext.by_graph(x, False)
