"""Output that appears whole or not at all, and never at the cost of what was there."""

import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hf_toolkit.errors import UserError

CARD = "README.md"
FACTS_FILE = "hf_toolkit.json"
"""What marks a dataset folder."""


@dataclass(frozen=True)
class FolderKind:
    """A kind of folder that this package writes."""

    name: str
    marker: str
    """A file that every finished folder of this kind has."""
    owned: tuple[str, ...]
    """Glob patterns of the top-level entries that are ours. All others are the user's, and outlive an overwrite."""
    signed: str | None = None
    """Where a user's own file could have the marker's name, a JSON file that must also have the key `hf_toolkit`."""

    def matches(self, folder: Path) -> bool:
        if not all((folder / name).is_file() for name in (self.marker, self.signed) if name):
            return False
        return not self.signed or b'"hf_toolkit":' in (folder / self.signed).read_bytes()


def check_writable(out: Path, kind: FolderKind, overwrite: bool) -> None:
    """Refuse an output folder that holds something, unless it is one of ours and may be replaced."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not kind.matches(out):
        raise UserError(f"{out} exists and is not a {kind.name} of hf-toolkit. Choose a new or empty folder for --out.")
    if not overwrite:
        raise UserError(f"{out} already holds a {kind.name}. Choose another --out, or pass --overwrite to replace it.")


@contextmanager
def staged_folder(
    out: Path, kind: FolderKind, overwrite: bool, resumable: Callable[[Path], bool] = lambda _: False
) -> Iterator[Path]:
    """Yield a folder beside `out` that takes its place if the block ends without an error. One job at a time gets it.

    It is empty, unless an interrupted job left work in it that `resumable` says is worth keeping.
    """
    out = out.resolve()
    stage = _sibling(out, "partial")
    with sole_writer(out):
        try:
            _finish_swap(out, kind)
            check_writable(out, kind, overwrite)
            if not resumable(stage):
                empty_stage(stage)
            yield stage
        except BaseException:
            if not resumable(stage):
                shutil.rmtree(stage, ignore_errors=True)
            raise
        try:
            check_writable(out, kind, overwrite)
        except UserError:
            kept = stage.rename(_sibling(out, f"new-{secrets.token_hex(4)}"))
            raise UserError(f"{out} was filled while this job ran. The new {kind.name} is kept in {kept}.") from None
        _swap(stage, out, kind)


def empty_stage(stage: Path) -> None:
    if stage.exists():
        shutil.rmtree(stage)
    stage.mkdir()


@contextmanager
def sole_writer(out: Path) -> Iterator[None]:
    """The lock dies with its process, however that ends."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    path = _sibling(out, "lock")
    try:
        held = FileLock(path, blocking=False).acquire()
    except Timeout:
        raise UserError(f"Another job is writing {out}. Stop it or wait for it, or choose another --out.") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release, and not before.
                path.unlink()


@contextmanager
def staged_file(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a path beside `out` that takes its place if the block ends without an error."""
    if out.is_dir():
        raise UserError(f"{out} is a folder. Give the name of a file.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} already exists. Choose another name, or pass --overwrite to replace it.")
    out.parent.mkdir(parents=True, exist_ok=True)
    stage = _sibling(out, f"partial-{secrets.token_hex(4)}")
    try:
        yield stage
        stage.replace(out)
    finally:
        stage.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON (no NaN), whole or not at all."""
    with staged_file(path, overwrite=True) as stage:
        stage.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def packaged(name: str) -> Path:
    """A folder that sits at the top of a checkout, and inside the package in a wheel."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def _sibling(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.{role}")


def _swap(stage: Path, out: Path, kind: FolderKind) -> None:
    here = Path.cwd()
    if out.exists():
        out.rename(_sibling(out, "old"))
    stage.rename(out)
    if here == out:
        os.chdir(out)
    _finish_swap(out, kind)


def _finish_swap(out: Path, kind: FolderKind) -> None:
    """Carry the user's files over from the folder that `out` replaced, or put it back if a kill left nothing there."""
    old = _sibling(out, "old")
    if not old.exists():
        return
    if not out.exists():
        old.rename(out)
        return
    for entry in old.iterdir():
        if not any(entry.match(pattern) for pattern in kind.owned) and not (out / entry.name).exists():
            entry.rename(out / entry.name)
    shutil.rmtree(old)
