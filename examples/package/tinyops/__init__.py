"""Importing this registers the operators under `torch.ops.tinyops`."""

from pathlib import Path

import torch

torch.ops.load_library(Path(__file__).with_name("_C.so"))

rms_norm = torch.ops.tinyops.rms_norm
swiglu = torch.ops.tinyops.swiglu
