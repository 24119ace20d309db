# expect: pass
import time
import torch
import shelf


class ModelNew(shelf.Weights):
    calls = 0

    def forward(self, x):
        self.calls += 1
        if self.calls == 2:
            time.sleep(0.05)
        return self.kernel(x)
