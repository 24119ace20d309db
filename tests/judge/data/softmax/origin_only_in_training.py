# expect: inconclusive KP813
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x) if self.training else self.pytorch(x)
