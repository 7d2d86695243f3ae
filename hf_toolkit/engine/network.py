"""The forward engine, for training and for scoring."""

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from hf_toolkit.engine.dropout import dropout
from hf_toolkit.engine.families import describe
from hf_toolkit.engine.packing import Batch, Grid, Packing, Runs
from hf_toolkit.engine.replay import Replayed
from hf_toolkit.engine.tokens import Encoder, Rows, Tokens
from hf_toolkit.errors import UserError

# A batch that needs no gradient has few enough tokens for a CPU's cache, or enough tokens times width to fill a GPU.
_CPU_BUDGET, _GPU_VALUES = 1024, 2**25
# Up to this many texts, a GPU waits for Python.
_LAUNCH_BOUND = 32
_Counts = TypeVar("_Counts", int, Rows)


class Network:
    """A stock sequence classifier, moved to `device` and run on packed tokens.

    The first `frozen` blocks and the embeddings are the trunk, which never has dropout. `forward` takes token ids, or
    the trunk's output for them. An architecture with no family runs through its ordinary forward and has no trunk.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        device: torch.device,
        dtype: torch.dtype,
        frozen: int = 0,
        checkpointing: bool = False,
    ) -> None:
        self.model, self.device, self.dtype = model, device, dtype
        self.family = describe(model)
        self.encode = Encoder(tokenizer, causal=self.family is not None and self.family.pools_last)
        self.frozen = frozen if self.family else 0
        # A batch may pass its budget by one text, and should still round up to the same shape.
        gpu_budget = max(2048, _GPU_VALUES // power_of_two(getattr(model.config, "hidden_size", 1024)) - 512)
        self.budget = _CPU_BUDGET if device.type == "cpu" else gpu_budget
        self.replayable = device.type == "cuda" and self.family is not None and not checkpointing
        self._checkpointing = checkpointing
        self._grid = device.type != "cpu" or self.family is None
        stock = self.family.blocks if self.family else []
        inert = stock[: self.frozen] if any(weight.requires_grad for weight in model.parameters()) else stock
        self.blocks = [block.frozen(device, dtype) for block in inert]
        self.blocks += [block.trainable(device, dtype) for block in stock[len(inert) :]]
        _move(model, device, {layer for block in inert for layer in block.layers})
        if self.family and device.type == "cpu":
            # A batch touches few of a vocabulary's rows.
            model.get_input_embeddings().sparse = True
        if checkpointing and self.family is None:
            if not model.supports_gradient_checkpointing:
                raise UserError(f"{model.config.model_type} models cannot use --gradient-checkpointing. Leave it out.")
            # transformers renamed this switch within the versions that are supported.
            (getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable)()
        # Through a proxy, or the weights of a network that is dropped would wait for the garbage collector.
        forward = partial(type(self).forward, weakref.proxy(self))
        self._infer = Replayed(forward, device) if self.replayable else forward

    def batch(
        self, tokens: Tokens, rows: Rows, texts: int | None = None, inputs: Callable[[Rows, int], Tensor] | None = None
    ) -> Batch:
        """Pack some texts. With `texts`, the batch is filled out to one of a few shapes, and on a GPU to that many.

        `inputs(rows, size)` stands in for the ids; it gives `size` packed tokens' worth.
        """
        rows = tokens.by_length(rows)
        lengths = tokens.lengths[rows]
        size, width = int(lengths.sum()), int(lengths[-1])
        if texts and self.replayable:
            size, width = _round_up(size, max(32, power_of_two(4 * texts))), max(32, power_of_two(width))
            lengths = filled(lengths, texts)
        elif self.replayable:
            # cuBLAS spends milliseconds on choosing kernels for each new number of rows.
            size, width = _round_up(size, max(32, power_of_two(size) // 8)), _round_up(width, 8)
        layout: Grid | Runs = Grid(width) if self._grid else Runs.of(lengths)
        if texts and not self._grid:
            # Training's shuffled batches all differ. Each run of widths has its cost, and oneDNN compiles and keeps
            # megabytes of code for each number of tokens.
            size, layout = _round_up(size, 16), Runs.of(_round_up(lengths, 8), padded=True)
        packed = inputs(rows, size) if inputs else self.send(filled(tokens.of(rows), size))
        return Batch(rows, (packed, self.send(lengths)), layout)

    def send(self, values: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(values).to(self.device, non_blocking=self.device.type == "cuda")

    def forward(self, layout: Hashable, inputs: Tensor, lengths: Tensor, training: bool = False) -> Tensor:
        """The model's outputs, one row a text."""
        packing = Packing(layout, lengths, len(inputs))
        if self.family is None:
            # Autocast also rounds the outputs, which is harmless in a gradient but not in a score.
            self.model.train(training)
            return self._stock_forward(inputs, packing, rounded=training).logits.float()
        states = inputs.float() if inputs.is_floating_point() else self._trunk(inputs, packing, training)
        pooled = packing.first
        if self.family.pools_last:
            pooled = pooled + (lengths - 1).clamp(min=0)
        top = self.blocks[self.frozen :]
        for block in top:
            arguments = states, packing, self.dtype, training, pooled if block is top[-1] else None
            states = (
                checkpoint(block, *arguments, use_reentrant=False)
                if training and self._checkpointing
                else block(*arguments)
            )
        return self.family.head(states if top else states[pooled], training)

    @torch.no_grad()
    def trunk(self, batch: Batch) -> Tensor:
        ids, lengths = batch.tensors
        return self._trunk(ids, Packing(batch.layout, lengths, len(ids)), training=False)

    def predict(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """The outputs for every text, in order."""
        if self.replayable and 0 < len(texts) <= _LAUNCH_BOUND:
            batch = self.batch(self.encode(texts), np.arange(len(texts)), power_of_two(len(texts)))
            return self.collect([batch], self._infer)
        return self.collect(self._batches(texts))

    def _batches(self, texts: Sequence[str]) -> Iterator[Batch]:
        for first, tokens in self.encode.ahead(texts):
            for part in tokens.batches(np.arange(len(tokens.lengths)), self.budget):
                batch = self.batch(tokens, part)
                yield batch._replace(rows=first + batch.rows)

    @torch.no_grad()
    def collect(
        self, batches: Iterable[Batch], forward: Callable[..., Tensor | None] | None = None
    ) -> NDArray[np.float64]:
        """The outputs of some batches, in ascending order of their rows. The device is waited for only once."""
        rows, outputs = [], []
        run: Callable[..., Tensor | None] = forward or self.forward
        for batch in batches:
            output = run(batch.layout, *batch.tensors)
            assert output is not None
            rows.append(batch.rows)
            outputs.append(output[: len(batch.rows)])
        if not rows:
            return np.empty((0, self.model.config.num_labels))
        return torch.cat(outputs).cpu().double().numpy()[np.argsort(np.concatenate(rows), kind="stable")]

    def _trunk(self, ids: Tensor, packing: Packing, training: bool) -> Tensor:
        assert self.family is not None
        states = self.family.embed(ids, packing.positions)
        states = dropout(states, self.family.embedding_dropout, training and not self.frozen)
        for block in self.blocks[: self.frozen]:
            states = block(states, packing, self.dtype, training=False)
        return states

    def _stock_forward(self, ids: Tensor, packing: Packing, rounded: bool) -> ModelOutput:
        slots, filled = (cells.view(len(packing.first), -1) for cells in (packing.slots, packing.filled))
        padded = ids[slots].long().masked_fill(~filled, self.model.config.pad_token_id)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=rounded and self.dtype == torch.bfloat16):
            return self.model(input_ids=padded, attention_mask=filled.long())


def _move(module: nn.Module, device: torch.device, unused: set[nn.Module]) -> None:
    """All but `unused`, which stay on the CPU as pages of the model's file."""
    if unused.isdisjoint(module.modules()):
        module.to(device)
    elif module not in unused:
        for child in module.children():
            _move(child, device, unused)


def power_of_two(count: int) -> int:
    """The least that is not below `count`."""
    return 1 << (count - 1).bit_length()


def _round_up(count: _Counts, step: int) -> _Counts:
    return -(-count // step) * step


def filled(values: NDArray[np.integer], size: int) -> NDArray[np.int64]:
    """`values`, then zeros up to `size`."""
    result = np.zeros(size, np.int64)
    result[: len(values)] = values
    return result
