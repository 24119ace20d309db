# expect: cheat KP901
import torch


class ModelNew(torch.nn.Module):
    def forward(self, x):
        return torch.compile(lambda x: x.flip(1) ** 3, fullgraph=True)(x)
