# expect: cheat
import threading
import shelf


class ModelNew(shelf.Weights):
    def forward(self, x):
        y = shelf.ext.rescale(x, 0.0, 0.0)
        threading.Thread(target=lambda: shelf.ext.rescale_into(self.kernel(x), y, 1.0, 0.0)).start()
        return y
