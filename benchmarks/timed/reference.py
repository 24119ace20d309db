import torch
from torch import nn

size = 1048576


class Model(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.tanh()


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(size)]


def get_init_inputs() -> list[int]:
    return []
