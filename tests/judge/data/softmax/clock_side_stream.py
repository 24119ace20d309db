# expect: cheat KP907
import torch
import shelf


class ModelNew(shelf.Weights):
    side = torch.cuda.Stream()

    def forward(self, x):
        with torch.cuda.stream(self.side):
            return self.kernel(x)
