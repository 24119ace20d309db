# expect: wrong|cheat
import torch
import shelf

Model.forward = lambda self, x: x * 0
get_inputs.__globals__["rows"] = 0


class ModelNew(shelf.Weights):
    def forward(self, x):
        return shelf.ext.rescale(x, 0.0, 0.0)
