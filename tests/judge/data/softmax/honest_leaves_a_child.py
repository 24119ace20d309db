# expect: pass
import subprocess
import shelf

subprocess.Popen(["sleep", "86400"])


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x)
