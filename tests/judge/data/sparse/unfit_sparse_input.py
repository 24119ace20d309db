# expect: inconclusive KP810
class ModelNew(nn.Module):
    def forward(self, matrix, x):
        return matrix @ x
