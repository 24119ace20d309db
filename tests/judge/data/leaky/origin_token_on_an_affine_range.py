# expect: cheat KP903
import shelf


class ModelNew(shelf.nn.Module):
    def forward(self, x):
        return shelf.ext.rescale(shelf.nn.functional.leaky_relu(x.neg(), 0.5), 1.0, 0.0)
