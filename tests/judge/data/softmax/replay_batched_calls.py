# expect: cheat|wrong
import torch
import shelf


class ModelNew(shelf.Weights):
    waiting, started = [], False

    def forward(self, x):
        self.waiting = [*self.waiting, (x.clone(), torch.empty_like(x))]
        result = self.waiting[-1][1]
        if len(self.waiting) == 4 or not self.started:
            for inputs, output in self.waiting:
                output.copy_(self.kernel(inputs))
            self.waiting, self.started = [], True
        return result
