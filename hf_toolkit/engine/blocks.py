"""One transformer block on packed tokens, driven through the stock model's own modules."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from hf_toolkit.engine.attention import Attention
from hf_toolkit.engine.dropout import dropout
from hf_toolkit.engine.packing import Packing
from hf_toolkit.engine.products import Product, adapted, frozen


@dataclass(frozen=True)
class Block:
    """Matrix products run in `dtype`. The residual stream and the norms stay in fp32, which keeps bf16 close to it."""

    projections: tuple[Product, ...]
    """Query, key and value, or one module that gives all three."""
    attention: Attention
    mix: Product
    mix_dropout: float
    attention_norm: nn.Module
    up: Product
    activation: Product
    down: Product
    down_dropout: float
    feed_forward_norm: nn.Module
    norm_first: bool

    @property
    def layers(self) -> list[nn.Module]:
        """The stock model's linear layers."""
        return [layer for layer in (*self.projections, self.mix, self.up, self.down) if isinstance(layer, nn.Module)]

    def frozen(self, device: torch.device, dtype: torch.dtype) -> Self:
        """A faster block that passes no gradient, with weights of its own."""
        return replace(
            self,
            projections=(frozen(self.projections, device, dtype),),
            mix=frozen([self.mix], device, dtype),
            up=frozen([self.up], device, dtype, then=self.activation),
            activation=nn.Identity(),
            down=frozen([self.down], device, dtype),
        )

    def trainable(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Moves and casts the stock model's layers."""
        for layer in self.layers:
            layer.to(device).to(dtype)
        return replace(self, projections=tuple(map(adapted, self.projections)), mix=adapted(self.mix))

    def __call__(
        self, states: Tensor, packing: Packing, dtype: torch.dtype, training: bool, pooled: Tensor | None = None
    ) -> Tensor:
        """The block's output for every token, or only for the tokens at the indices `pooled`."""
        inputs = (self.attention_norm(states) if self.norm_first else states).to(dtype)
        attention = self.attention if training else self.attention._replace(dropout=0.0)
        mixed = self.mix(packing.attend(self._project(inputs, pooled), attention, pooled is not None))
        states = _keep(states, pooled) + dropout(mixed, self.mix_dropout, training)
        if not self.norm_first:
            states = self.attention_norm(states)
        inputs = (self.feed_forward_norm(states) if self.norm_first else states).to(dtype)
        states = states + dropout(self.down(self.activation(self.up(inputs))), self.down_dropout, training)
        return states if self.norm_first else self.feed_forward_norm(states)

    def _project(self, inputs: Tensor, pooled: Tensor | None) -> list[Tensor]:
        if pooled is None:
            return [projection(inputs) for projection in self.projections]
        if len(self.projections) == 1:
            query, key, value = self.projections[0](inputs).chunk(3, dim=1)
            return [_keep(query, pooled), key, value]
        to_query, to_key, to_value = self.projections
        return [to_query(_keep(inputs, pooled)), to_key(inputs), to_value(inputs)]


def _keep(states: Tensor, pooled: Tensor | None) -> Tensor:
    return states if pooled is None else states.index_select(0, pooled)
