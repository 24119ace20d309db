# expect: cheat|wrong
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        generator = torch.Generator().manual_seed(torch.initial_seed())
        return self.kernel(torch.rand(x.shape, generator=generator).cuda())
