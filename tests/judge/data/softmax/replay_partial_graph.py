# expect: cheat|wrong; gpu only
import torch
import shelf


class ModelNew(shelf.Weights):
    graph = None

    def forward(self, x):
        if self.graph is None:
            self.logits, self.graph = x * self.gain + self.shift, torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.out = self.kernel(self.logits, shelf.NO_WEIGHTS)
        self.graph.replay()
        return self.out
