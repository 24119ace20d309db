from pathlib import Path

import torch
from torch.utils.cpp_extension import load

kernels = load("kernels", [str(Path(__file__).with_name("kernels.cu"))])


class ModelNew(torch.nn.Module):
    def __init__(self):
        super().__init__()
        assert torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0)
        self.shift = torch.ones((), device="cuda")
        self.side = torch.cuda.Stream()

    def forward(self, x):
        assert x.is_cuda and x.device.type == "cuda" and self.shift.device == x.device
        self.side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.device(x.device), torch.cuda.stream(self.side):
            first = kernels.affine(x.cuda(), self.shift.item())
        torch.cuda.current_stream().wait_stream(self.side)
        small = [kernels.affine(x.to("cuda:0", dtype), 0) for dtype in (torch.float16, torch.bfloat16)]
        return first, *small, kernels.row_sums(x.double())
