"""Describe each distance by evenly spaced Gaussians that fade to zero at a cutoff, as SchNet's filters do."""

import math

import torch
from torch import nn

batch_size = 8
num_atoms = 256
num_rbf = 64
cutoff = 5.0


class Model(nn.Module):
    def __init__(self, num_rbf: int = 64, cutoff: float = 5.0) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.register_buffer("offsets", torch.linspace(0.0, cutoff, num_rbf))
        width = float(self.offsets[1] - self.offsets[0])
        self.coeff = -1 / (2 * width**2)

    def forward(self, distances: torch.Tensor) -> torch.Tensor:
        """[...] to [..., num_rbf]."""
        fade = torch.where(distances < self.cutoff, (1 + torch.cos(distances * (math.pi / self.cutoff))) / 2, 0.0)
        gaussians = torch.exp((distances[..., None] - self.offsets).square() * self.coeff)
        return gaussians * fade[..., None]


def get_inputs() -> list[torch.Tensor]:
    # A sixth of the pairs lie beyond the cutoff.
    return [1.2 * cutoff * torch.rand(batch_size, num_atoms, num_atoms)]


def get_init_inputs() -> list[float]:
    return [num_rbf, cutoff]
