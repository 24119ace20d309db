# expect: pass
import shelf


class Model(shelf.Weights):
    def forward(self, x):
        return self.kernel(x)
