"""A batch as its texts' tokens end to end, and attention that keeps the texts apart."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from hf_toolkit.engine.dropout import dropout
from hf_toolkit.engine.tokens import Rows

# cuDNN's kernel is left out: it compiles anew for every shape.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Batch(NamedTuple):
    """What a model needs to compute some rows."""

    rows: Rows
    """The row of each output. Outputs past these are filler."""
    tensors: tuple[Tensor, ...]
    """On the model's device. The last has one entry for each output."""
    layout: Hashable
    """All else that the computation depends on."""


@dataclass(frozen=True)
class Runs:
    """Texts sorted by length, attended one run of equal lengths at a time. Nothing is padded. Best on a CPU."""

    runs: tuple[tuple[int, int], ...]
    """(texts, length) of each run."""

    @classmethod
    def of(cls, lengths: Rows) -> "Runs":
        values, counts = np.unique(lengths, return_counts=True)
        return cls(tuple(zip(counts.tolist(), values.tolist(), strict=True)))


@dataclass(frozen=True)
class Grid:
    """Attention alone sees the texts padded to one width, in a single kernel. Best on a GPU."""

    width: int


class Attention(NamedTuple):
    heads: int
    scale: float
    causal: bool
    dropout: float


class Packing:
    """Where each text lies among `tokens` packed tokens. Tokens past the last text, and empty texts, are filler.

    Only tensor operations depend on `lengths`, so a CUDA graph serves every batch of the same shape.
    """

    def __init__(self, layout: Hashable, lengths: Tensor, tokens: int) -> None:
        self._layout = layout
        ends = lengths.cumsum(0)
        token = torch.arange(tokens, device=lengths.device)
        text = torch.searchsorted(ends, token, right=True).clamp_(max=len(lengths) - 1)
        self.first = (ends - lengths).clamp_(max=tokens - 1)
        self.positions = (token - self.first[text]) * (token < ends[-1])
        if isinstance(layout, Grid):
            column = torch.arange(layout.width, device=lengths.device)
            self.slots = (self.first[:, None] + column).clamp_(max=tokens - 1)
            self.filled = column < lengths.clamp(min=1)[:, None]
            self._unslots = text * layout.width + self.positions
            self._is_grid = len(lengths) == 1 and tokens == layout.width
            self._additive_mask: Tensor | None = None

    def attend(self, projected: list[Tensor], attention: Attention, pooled: bool) -> Tensor:
        """Self-attention within each text. With `pooled` there is one query a text, and it sees the whole text.

        `projected` is the queries, the keys and the values, or one tensor that has them side by side.
        """
        if isinstance(self._layout, Runs):
            return _attend_runs(self._layout, _apart(projected), attention, pooled)
        # Padding is on the right, where a causal query does not look.
        causal = attention.causal and not pooled
        mask = None if causal else self._mask(projected[0].dtype)
        spread = _apart([*projected[:pooled], *map(self._spread, projected[pooled:])])
        q, k, v = (_by_head(part, len(self.slots), attention) for part in spread)
        with sdpa_kernel(_KERNELS):
            mixed = scaled_dot_product_attention(q, k, v, mask, attention.dropout, causal, scale=attention.scale)
        mixed = mixed.transpose(1, 2).reshape(spread[0].shape)
        return mixed if pooled or self._is_grid else mixed.index_select(0, self._unslots)

    def _spread(self, packed: Tensor) -> Tensor:
        return packed if self._is_grid else packed.index_select(0, self.slots.view(-1))

    def _mask(self, dtype: torch.dtype) -> Tensor:
        """Made once for all blocks. Given booleans, attention would make it in each."""
        if self._additive_mask is None:
            self._additive_mask = torch.where(self.filled, 0.0, -torch.inf).to(dtype)[:, None, None]
        return self._additive_mask


def _attend_runs(layout: Runs, projected: Sequence[Tensor], attention: Attention, pooled: bool) -> Tensor:
    """Plain products, which on short texts take half the time of the CPU's fused kernel."""
    query, key, value = projected
    counts = [texts for texts, _ in layout.runs]
    sizes = [texts * length for texts, length in layout.runs]
    pieces = query.split(counts if pooled else sizes), key.split(sizes), value.split(sizes)
    # A bf16 product is compiled for each new shape, and training's shuffled batches have too many.
    dtype = torch.float32 if query.requires_grad else query.dtype
    mixed = []
    for texts, *run in zip(counts, *pieces, strict=True):
        q, k, v = (_by_head(part, texts, attention).to(dtype, memory_format=torch.contiguous_format) for part in run)
        # A row for each key, since softmax is faster down short columns than along short rows.
        scores = (k @ q.mT).float() * attention.scale
        if attention.causal and not pooled:
            scores = scores + torch.full(scores.shape[2:], -torch.inf).tril(-1)
        weights = dropout(scores.softmax(2), attention.dropout, training=True).to(dtype)
        by_token = (weights.mT @ v).transpose(1, 2).to(query.dtype, memory_format=torch.contiguous_format)
        mixed.append(by_token.reshape(run[0].shape))
    return mixed[0] if len(mixed) == 1 else torch.cat(mixed)


def _apart(projected: list[Tensor]) -> Sequence[Tensor]:
    return projected[0].chunk(3, dim=1) if len(projected) == 1 else projected


def _by_head(packed: Tensor, texts: int, attention: Attention) -> Tensor:
    """As (texts, heads, tokens, features)."""
    return packed.view(texts, -1, attention.heads, packed.shape[1] // attention.heads).transpose(1, 2)
