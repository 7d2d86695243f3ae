"""A batch as its texts' tokens end to end, and attention that keeps the texts apart."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_toolkit.engine.attention import Attention, fused_attention, plain_attention
from hf_toolkit.engine.tokens import Rows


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
    """Texts sorted by length, attended one run of equal widths at a time. Best on a CPU."""

    runs: tuple[tuple[int, int], ...]
    """(texts, width) of each run."""
    padded: bool

    @classmethod
    def of(cls, widths: Rows, padded: bool = False) -> "Runs":
        values, counts = np.unique(widths, return_counts=True)
        return cls(tuple(zip(counts.tolist(), values.tolist(), strict=True)), padded)


@dataclass(frozen=True)
class Grid:
    """All texts attended at one width, in a single kernel. Best on a GPU."""

    width: int


class Packing:
    """Where each text lies among `tokens` packed tokens. Tokens past the last text, and empty texts, are filler.

    Attention alone sees each text padded to its width, as cells. Only tensor operations depend on `lengths`, so a CUDA
    graph serves every batch of the same shape.
    """

    def __init__(self, layout: Hashable, lengths: Tensor, tokens: int) -> None:
        assert isinstance(layout, Runs | Grid)
        self._fused = isinstance(layout, Grid)
        self._runs = layout.runs if isinstance(layout, Runs) else ((len(lengths), layout.width),)
        self._cells = [texts * width for texts, width in self._runs]
        self._padded = layout.padded if isinstance(layout, Runs) else len(lengths) > 1 or tokens != layout.width

        ends = lengths.cumsum(0)
        token = torch.arange(tokens, device=lengths.device)
        text = torch.searchsorted(ends, token, right=True).clamp_(max=len(lengths) - 1)
        self.first = (ends - lengths).clamp_(max=tokens - 1)
        real_tokens = token < ends[-1]
        self.positions = (token - self.first[text]) * real_tokens
        if not (self._padded or self._fused):
            return  # The cells are the tokens.

        widths = torch.cat([lengths.new_full((texts,), width) for texts, width in self._runs])
        stops, cell = widths.cumsum(0), torch.arange(sum(self._cells), device=lengths.device)
        owner = torch.searchsorted(stops, cell, right=True)
        starts = stops - widths
        column = cell - starts[owner]
        self.slots = (self.first[owner] + column).clamp_(max=tokens - 1)
        """Each cell's token."""
        self.filled = column < lengths.clamp(min=1)[owner]
        """Which cells may be attended to."""
        cell_of = starts[text] + self.positions
        self._to_cells = self.slots, cell_of, real_tokens
        self._to_tokens = cell_of, self.slots, column < lengths[owner]
        self._masks: Sequence[Tensor] = ()

    def attend(self, projected: Sequence[Tensor], attention: Attention, pooled: bool) -> Tensor:
        """Self-attention within each text. With `pooled` there is one query a text, and it sees the whole text.

        `projected` is the queries, the keys and the values, or one tensor that has them side by side.
        """
        if self._padded:
            projected = [*projected[:pooled], *(_Moved.apply(part, *self._to_cells) for part in projected[pooled:])]
        query, key, value = projected[0].chunk(3, dim=1) if len(projected) == 1 else projected
        counts = [texts for texts, _ in self._runs]
        attention = attention._replace(causal=attention.causal and not pooled)
        # Padding is on the right, where a causal query does not look.
        masked = (self._padded or self._fused) and not attention.causal
        masks = self._mask(query.dtype) if masked else [None] * len(counts)
        if self._fused:
            mixed = fused_attention(counts[0], query, key, value, masks[0], attention)
        else:
            pieces = query.split(counts if pooled else self._cells), key.split(self._cells), value.split(self._cells)
            runs = [plain_attention(*run, attention) for run in zip(counts, *pieces, masks, strict=True)]
            mixed = runs[0] if len(runs) == 1 else torch.cat(runs)
        return _Moved.apply(mixed, *self._to_tokens) if self._padded and not pooled else mixed

    def _mask(self, dtype: torch.dtype) -> Sequence[Tensor]:
        """To add to each run's scores. Made once for all blocks."""
        self._masks = self._masks or torch.where(self.filled, 0.0, -torch.inf).to(dtype).split(self._cells)
        return self._masks


class _Moved(torch.autograd.Function):
    """The rows at `index`. A real row goes to just one real place, so its gradient is fetched, not summed."""

    @staticmethod
    def forward(context: Any, values: Tensor, index: Tensor, back: Tensor, real: Tensor) -> Tensor:
        context.back, context.real = back, real
        return values.index_select(0, index)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return gradient.index_select(0, context.back).mul_(context.real[:, None]), None, None, None
