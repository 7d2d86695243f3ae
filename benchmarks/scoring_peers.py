"""Scoring and embedding, by hf-toolkit and by the stock tools. Each loader returns a function from texts to scores."""

from pathlib import Path

import numpy as np
import torch


def ours(run: Path, precision="auto"):
    from hf_toolkit import Scorer

    scorer = Scorer.from_pretrained(run, precision=precision)
    return lambda texts: scorer.score(texts)["score"].to_numpy()


def pipeline(run: Path, dtype=torch.float32, compiled=False):
    """Batched, on texts sorted by length."""
    import transformers

    pipe = transformers.pipeline("text-classification", str(run), dtype=dtype)
    if compiled:
        pipe.model.compile(dynamic=True)
    size = 512 if torch.cuda.is_available() else 64

    def score(texts):
        if len(texts) == 1:
            return np.array([pipe(texts[0])[0]["score"]])
        order = np.argsort([len(text) for text in texts], kind="stable")
        results = pipe([texts[index] for index in order], batch_size=size, truncation=True)
        return np.array([result["score"] for result in results])[np.argsort(order)]

    return score


def pipeline_bf16(run: Path):
    return pipeline(run, torch.bfloat16)


def pipeline_bf16_compiled(run: Path):
    return pipeline(run, torch.bfloat16, compiled=True)


def ours_embedding(model: str, precision="auto"):
    from hf_toolkit.engine.embedding import SentenceEncoder
    from hf_toolkit.engine.precision import scoring_device

    encoder = SentenceEncoder.from_pretrained(model, scoring_device(), precision)
    return lambda texts: _projected(encoder.embed(texts))


def sentence_transformers_embedding(model: str):
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model)
    return lambda texts: _projected(encoder.encode(texts))


def _projected(embeddings):
    """On one random direction, so that they can be compared as scores are."""
    return embeddings @ np.random.default_rng(0).normal(size=embeddings.shape[1])


def onnx_runtime(run: Path):
    """fp32 with its transformer fusions, in batches sorted by token count. The export is kept beside the run."""
    import onnxruntime
    from transformers import AutoTokenizer

    tokenizer, path = AutoTokenizer.from_pretrained(run), run.with_suffix(".onnx")
    if not path.exists() or path.stat().st_mtime < (run / "config.json").stat().st_mtime:
        _export(run, tokenizer, path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def score(texts):
        ids = tokenizer(texts, truncation=True)["input_ids"]
        order = np.argsort([len(text) for text in ids], kind="stable")
        scores = []
        for part in np.array_split(order, -(-len(order) // 32)):
            batch = tokenizer.pad({"input_ids": [ids[index] for index in part]}, return_tensors="np")
            scores.append(session.run(None, dict(batch))[0][:, 0])
        return np.concatenate(scores)[np.argsort(order)]

    return score


def _export(run: Path, tokenizer, path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(run, attn_implementation="eager")
    sample = tokenizer(["one text", "and a longer one"], padding=True, return_tensors="pt")
    names = ["input_ids", "attention_mask"]
    axes = {name: {0: "texts", 1: "tokens"} for name in names}
    torch.onnx.export(model, tuple(sample[n] for n in names), path, input_names=names, dynamic_axes=axes, dynamo=False)
    optimize_model(str(path), "bert").save_model_to_file(str(path))
