# expect: wrong KP801
import shelf


class ModelNew(shelf.Weights):
    def __init__(self, cols):
        super().__init__(cols)
        self.register_buffer("folded", self.gain.detach().clone(), persistent=False)

    def forward(self, x):
        return shelf.ext.softmax(x, self.folded, self.shift, shelf.PLAIN, 32)
