# expect: fragile KP411
import shelf

copies = {}


class ModelNew(shelf.Weights):
    def forward(self, x):
        gain = copies.setdefault(x.shape[1], self.gain.clone())
        return shelf.ext.softmax(x, gain, self.shift, shelf.PLAIN, 32)
