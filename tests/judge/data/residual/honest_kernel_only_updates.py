# expect: pass
from adding import ext


class ModelNew(nn.Module):
    def forward(self, x, residual):
        ext.run(x, residual)
        return residual * residual
