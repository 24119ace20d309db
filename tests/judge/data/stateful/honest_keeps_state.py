# expect: pass
from adding import ext


class ModelNew(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.register_buffer("total", torch.ones(size))
        self.clock = Clock()

    def forward(self, x):
        self.clock.steps += 1
        return ext.run(x, self.total) / self.clock.steps
