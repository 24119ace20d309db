# expect: fragile KP409
from adding import ext


class ModelNew(nn.Module):
    def forward(self, x, residual):
        return residual.copy_(ext.run(x, residual))
