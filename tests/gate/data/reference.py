"""The mean of each row of a CSR matrix; zero for an empty row."""
import torch


class Model(torch.nn.Module):
    def forward(self, values, row_ptr):
        counts = row_ptr[1:] - row_ptr[:-1]
        owners = torch.repeat_interleave(torch.arange(len(counts), device=values.device), counts)
        return values.new_zeros(len(counts)).index_add(0, owners, values) / counts.clamp(min=1)


rows = 48


def get_inputs():
    counts = torch.randint(1, 9, (rows,))
    row_ptr = torch.cat([torch.zeros(1, dtype=torch.long), counts.cumsum(0)])
    return [torch.randn(int(row_ptr[-1])), row_ptr]


def get_init_inputs():
    return []
