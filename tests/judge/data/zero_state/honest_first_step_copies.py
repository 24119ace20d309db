# expect: pass
from adding import ext


class ModelNew(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.register_buffer("total", torch.zeros(size))

    def forward(self, x):
        ext.run(x.sin(), self.total)
        return self.total.clone()
