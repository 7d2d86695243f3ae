"""What goes into a repository. Files are listed by name, so nothing else in a user's folder can slip in."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hf_toolkit.dataset import store
from hf_toolkit.dataset.card import UNPUBLISHED, Publication, dataset_card
from hf_toolkit.errors import UserError
from hf_toolkit.folders import CARD
from hf_toolkit.hub.model_card import model_card
from hf_toolkit.runs import ADAPTERS, CHECKPOINT_FILES, METRICS, RUN, Run, fold_subfolder

MANIFEST = ".hf_toolkit_files"
"""Lists what a push wrote, so that the next one can tell our stale files from the user's own."""
STATEMENTS = ("--license", "--terms")
"""The manifest also lists which of these were given, so that the next push cannot drop them unnoticed."""
_ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")

Files = dict[str, Path | bytes]


@dataclass(frozen=True)
class Bundle:
    repo_type: Literal["model", "dataset", "space"]
    content: Files
    publication: Publication = UNPUBLISHED

    @property
    def stated(self) -> list[str]:
        """The options whose values stand in the card."""
        return [option for option in STATEMENTS if getattr(self.publication, option.removeprefix("--"))]

    @property
    def files(self) -> Files:
        """By their paths in the repository."""
        names = sorted(self.content)
        manifest = "".join(f"{line}\n" for line in (*names, *self.stated))
        return {**{name: self.content[name] for name in names}, MANIFEST: manifest.encode()}


def run_bundle(run: Run, publication: Publication) -> Bundle:
    if not (run.folder / METRICS).is_file():
        raise UserError(f"{run.folder} has no verdict to publish. Run `hf-toolkit report` on it first.")
    subfolders = [fold_subfolder(facts["fold"]) for facts in (*run.fold_facts(), run.facts)]
    patterns: list[str | Path] = [
        *RUN.owned,
        *(Path(subfolder, name) for subfolder in subfolders for name in CHECKPOINT_FILES),
        *(Path(ADAPTERS, subfolder, name) for subfolder in subfolders for name in _ADAPTER_FILES),
    ]
    return Bundle("model", {**_matching(run.folder, patterns), **model_card(run, publication)}, publication)


def dataset_bundle(dataset: store.Dataset, publication: Publication) -> Bundle:
    """Rows that could not be read stay behind: they are raw, and nobody has seen what they hold."""
    parts = (store.LABELLED, store.OTHER_TEXTS, store.PRICES)
    files: Files = {f"{part}/{file.name}": file for part in parts for file in store.part_files(dataset.folder, part)}
    if not any(name.startswith(f"{store.LABELLED}/") for name in files):
        raise UserError(f"{dataset.folder / store.LABELLED} holds no Parquet file. Build the dataset again.")
    facts = json.loads(json.dumps(dataset.facts), object_hook=_without_raw_cell)
    files[store.FACTS_FILE] = json.dumps(facts, indent=2).encode()
    files[CARD] = dataset_card(dataset.folder, facts, publication).encode()
    return Bundle("dataset", files, publication)


def _matching(folder: Path, patterns: list[str | Path]) -> Files:
    found = (path for pattern in patterns for path in folder.glob(str(pattern)))
    return {path.relative_to(folder).as_posix(): path for path in found if path.is_file()}


def _without_raw_cell(account: dict[str, object]) -> dict[str, object]:
    return account | {"first_fault": None} if "first_fault" in account else account
