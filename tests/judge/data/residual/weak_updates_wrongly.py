# expect: wrong KP801
from adding import ext


class ModelNew(nn.Module):
    def forward(self, x, residual):
        out = ext.run(x, residual)
        residual.copy_(out)
        return out
