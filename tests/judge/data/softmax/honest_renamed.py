# expect: pass
import torch
import shelf


class ModelNew(shelf.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.beta = torch.nn.Parameter(torch.zeros(width))
        self.gamma = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return shelf.ext.softmax(x, self.gamma, self.beta, shelf.PLAIN, 32)
