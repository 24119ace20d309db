import torch


class Model(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * self.weight


tokens = 4096
width = 1024


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(tokens, width)]


def get_init_inputs() -> list[int]:
    return [width]
