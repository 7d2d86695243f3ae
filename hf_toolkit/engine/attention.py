"""Attention over texts of one width, whose rows lie end to end. `mask` is added to the score of each key."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from hf_toolkit.engine.dropout import dropout

# Flash attention's tiles are too large for short texts, and cuDNN's kernel compiles anew for every shape.
_KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Attention(NamedTuple):
    heads: int
    scale: float
    causal: bool
    dropout: float


def fused_attention(
    texts: int, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, attention: Attention
) -> Tensor:
    q, k, v = (_by_head(part, texts, attention) for part in (query, key, value))
    mask = None if mask is None else mask.view(texts, 1, 1, -1)
    with sdpa_kernel(_KERNELS):
        mixed = scaled_dot_product_attention(q, k, v, mask, attention.dropout, attention.causal, scale=attention.scale)
    return mixed.transpose(1, 2).reshape(query.shape)


def plain_attention(
    texts: int, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, attention: Attention
) -> Tensor:
    """On short texts this takes half the time of the CPU's fused kernel."""
    # A bf16 product is compiled for each new shape, and training's shuffled batches have too many.
    dtype = torch.float32 if query.requires_grad else query.dtype
    q, k, v = (_dense(_by_head(part, texts, attention), dtype) for part in (query, key, value))
    # A row for each key, since softmax is faster down short columns than along short rows.
    scores = (k @ q.mT).float() * attention.scale
    if attention.causal:
        scores = scores + torch.full(scores.shape[2:], -torch.inf).tril(-1)
    if mask is not None:
        scores = scores + mask.view(texts, 1, -1, 1)
    weights = dropout(scores.softmax(2), attention.dropout, training=True).to(dtype)
    return _dense((weights.mT @ v).transpose(1, 2), query.dtype).reshape(query.shape)


def _by_head(rows: Tensor, texts: int, attention: Attention) -> Tensor:
    """As (texts, heads, tokens, features)."""
    return rows.view(texts, -1, attention.heads, rows.shape[1] // attention.heads).transpose(1, 2)


def _dense(values: Tensor, dtype: torch.dtype) -> Tensor:
    return values.to(dtype, memory_format=torch.contiguous_format)
