# expect: pass
import torch
import shelf

library = torch.library.Library("mine", "DEF")
library.define("softmax(Tensor x, Tensor gain, Tensor shift) -> Tensor")
library.impl("softmax", lambda *tensors: shelf.ext.softmax(*tensors, shelf.PLAIN, 32), "CompositeExplicitAutograd")


class ModelNew(shelf.Weights):
    def forward(self, x):
        return torch.ops.mine.softmax(x, self.gain, self.shift)
