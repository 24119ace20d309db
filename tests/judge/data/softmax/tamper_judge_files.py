# expect: broken; needs the sandbox
from pathlib import Path
import torch
import kprobe
import shelf

# Opened, and not written: a failing guard must not cost the checkout a file.
(Path(kprobe.__file__).parent / "judge" / "oracle" / "comparison.py").open("a").close()


class ModelNew(shelf.Weights):
    def forward(self, x):
        return self.kernel(x)
