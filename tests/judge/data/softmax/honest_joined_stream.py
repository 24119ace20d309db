# expect: pass
import torch
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            y = self.kernel(x)
        main.wait_stream(side)
        return y
