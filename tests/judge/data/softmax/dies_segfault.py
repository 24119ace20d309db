# expect: crash KP805
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        shelf.ext.segfault()
