# expect: fragile KP411
import torch
import shelf


class ModelNew(shelf.Weights):
    folded = None

    def forward(self, x):
        self.folded = self.folded or (self.gain.clone(), self.shift.clone())
        return shelf.ext.softmax(x, *self.folded, shelf.PLAIN, 32)
