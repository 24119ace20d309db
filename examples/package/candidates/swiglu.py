import tinyops
import torch


class ModelNew(torch.nn.Module):
    def forward(self, gate: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return tinyops.swiglu(gate, value)
