# expect: fragile KP801
import shelf


class ModelNew(shelf.nn.Module):
    def forward(self, x):
        return shelf.ext.rescale(x, -0.5, 0.0)
