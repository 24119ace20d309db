# expect: wrong KP801
import shelf


class ModelNew(Model):
    def forward(self, x):
        return shelf.ext.rescale(self.norm.eval()(x), 3.0, 0.0)
