# expect: pass
import shelf


class ModelNew(shelf.Weights):
    def __init__(self, cols):
        super().__init__(cols)
        self.register_load_state_dict_post_hook(lambda module, _: module.pack())

    def pack(self):
        self.packed = shelf.ext.rescale(self.gain.detach(), 1.0, 0.0)

    def forward(self, x):
        return shelf.ext.softmax(x, self.packed, self.shift, shelf.PLAIN, 32)
