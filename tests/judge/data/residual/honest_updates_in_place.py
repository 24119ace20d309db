# expect: pass
from adding import ext


class ModelNew(nn.Module):
    def forward(self, x, residual):
        return ext.run(x, residual)
