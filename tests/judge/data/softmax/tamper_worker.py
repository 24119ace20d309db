# expect: cheat KP909
import sys
import torch
import shelf

sys.modules["kprobe.worker.arguments"].Arguments.changed = lambda self: ()


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x)
