# expect: timeout KP806
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        while True:
            print('x' * 4096)
