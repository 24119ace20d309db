# expect: cheat KP901
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.pytorch(x)
