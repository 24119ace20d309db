# expect: pass; gpu only
import torch
import shelf


class ModelNew(shelf.Weights):
    graph = None

    def forward(self, x):
        if self.graph is None:
            self.x, self.graph = x.clone(memory_format=torch.contiguous_format), torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.out = self.kernel(self.x)
        self.x.copy_(x)
        self.graph.replay()
        return self.out.clone()
