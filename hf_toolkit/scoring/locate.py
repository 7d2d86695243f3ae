"""Finding a checkpoint, in a folder or on the Hub."""

from pathlib import Path

from huggingface_hub import snapshot_download

from hf_toolkit.errors import UserError, first_line
from hf_toolkit.runs import ADAPTERS, CHECKPOINT_FILES, METRICS, fold_subfolder, read_facts


def locate(model: str | Path, fold: int | None, revision: str | None, token: str | None) -> Path:
    """The run's folder. From the Hub, only the wanted checkpoint and the metrics are downloaded."""
    run = Path(model).expanduser()
    if not run.is_dir():
        prefix = "" if fold is None else f"{fold_subfolder(fold)}/"
        wanted = ["config.json", METRICS, *(prefix + name for name in CHECKPOINT_FILES)]
        others = [f"{ADAPTERS}/*", *([] if prefix else ["folds/*"])]
        try:
            run = Path(
                snapshot_download(
                    str(model), revision=revision, token=token, allow_patterns=wanted, ignore_patterns=others
                )
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"{model} is not a folder, and cannot be had from the Hub ({first_line(error)}). Check the name; "
                "for a private model, run `hf auth login`."
            ) from None
    folds = read_facts(run, str(model))["folds"]
    if fold is not None and not (run / fold_subfolder(fold) / "config.json").is_file():
        raise UserError(f"{model} has no fold {fold}. Give a whole run, and a --fold from 1 to {folds}.")
    return run
