# expect: timeout KP806
import time
import torch
import shelf

while True:
    time.sleep(1)


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x)
