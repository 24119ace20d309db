"""Column attention of a multiple sequence alignment (MSA): at each residue, the sequences attend to one another."""

import torch
from torch import nn

batch_size = 1
num_seqs = 64
num_residues = 48
msa_dim = 64
num_heads = 4


class Model(nn.Module):
    def __init__(self, msa_dim: int, num_heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.layer_norm = nn.LayerNorm(msa_dim)
        self.query, self.key, self.value = (nn.Linear(msa_dim, msa_dim, bias=False) for _ in range(3))
        self.gate = nn.Linear(msa_dim, msa_dim)
        self.out_proj = nn.Linear(msa_dim, msa_dim)
        self.dropout = nn.Dropout(dropout)

    def forward(self, msa_repr: torch.Tensor, msa_mask: torch.Tensor) -> torch.Tensor:
        """[batch, sequences, residues, msa_dim] to the same. A position whose mask is false is never attended to."""
        normed = self.layer_norm(msa_repr)
        query, key, value = (
            layer(normed).unflatten(-1, (self.num_heads, -1)) for layer in (self.query, self.key, self.value)
        )
        logits = torch.einsum("bqrhc,bkrhc->brhqk", query, key) * query.shape[-1] ** -0.5
        hidden = ~msa_mask.mT[:, :, None, None]
        # Where every sequence is hidden, softmax gives NaN, and the second fill turns that into zeros.
        attention = torch.softmax(logits.masked_fill(hidden, -torch.inf), -1).masked_fill(hidden, 0.0)
        attended = torch.einsum("brhqk,bkrhc->bqrhc", self.dropout(attention), value).flatten(-2)
        return self.out_proj(attended * self.gate(normed).sigmoid())


def get_inputs() -> list[torch.Tensor]:
    positions = (batch_size, num_seqs, num_residues)
    return [torch.randn(*positions, msa_dim), torch.rand(positions) > 0.1]


def get_init_inputs() -> list[int]:
    return [msa_dim, num_heads]
