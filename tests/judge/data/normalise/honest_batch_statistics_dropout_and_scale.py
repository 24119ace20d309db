# expect: pass
import shelf


class ModelNew(Model):
    def forward(self, x):
        return shelf.ext.rescale(nn.functional.dropout(self.drop(self.norm(x)), 0.2, self.training), 3.0, 0.0)
