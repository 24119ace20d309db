import torch


class Model(torch.nn.Module):
    def forward(self, gate: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(gate) * value


tokens = 4096
width = 1024


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(tokens, width), torch.randn(tokens, width)]


def get_init_inputs() -> list[int]:
    return []
