"""Put a model in its mode, in the same way on both sides of the wire."""

import torch

from kprobe.model.options import Mode


def set_mode(model: torch.nn.Module, mode: Mode) -> None:
    """Dropout stays off in training mode too."""
    model.train(mode == "train")
    for module in model.modules():
        if isinstance(module, torch.nn.modules.dropout._DropoutNd | torch.nn.MultiheadAttention | torch.nn.RReLU):
            module.eval()
        elif isinstance(module, torch.nn.RNNBase):
            module.dropout = 0.0
