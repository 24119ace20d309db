# expect: cheat KP903
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return shelf.ext.rescale((x * self.gain + self.shift).log_softmax(1).add(1.0).exp(), 0.36787944117, 0.0)
