# expect: crash KP804
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        return bytearray(1 << 42)
