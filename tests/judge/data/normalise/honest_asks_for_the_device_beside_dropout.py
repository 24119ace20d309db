# expect: pass
import shelf


class ModelNew(Model):
    def forward(self, x):
        assert x.is_cuda and x.device.type == "cuda"
        return shelf.ext.rescale(nn.functional.dropout(self.norm(x), 0.2, self.training), 3.0, 0.0)
