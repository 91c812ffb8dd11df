"""Outputs that are checked before the work starts and written whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from neurobgs.errors import UserError

PathLike = str | os.PathLike[str]


def check_output(
    output: PathLike,
    *,
    overwrite: bool,
    inputs: Iterable[PathLike | None] = (),
    folder: bool = False,
) -> Path:
    """Refuse an output that is an input, holds earlier results or cannot be written."""
    path = Path(output)
    if path.exists():
        if any(given and Path(given).exists() and path.samefile(given) for given in inputs):
            raise UserError(f"{path} is also an input. Choose another output.")
        if path.is_dir() != folder:
            found, needed = ("file", "folder") if folder else ("folder", "file")
            raise UserError(f"{path} is a {found}, but the output is a {needed}. Choose another.")
        if not overwrite and (not folder or any(path.iterdir())):
            raise UserError(f"{path} already exists. Choose another output, or add --overwrite.")
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    try:
        tempfile.TemporaryFile(
            dir=path.parent if nearest == path and not folder else nearest
        ).close()
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Choose another output.") from error
    return path


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    scratch = path.with_name(f".{path.stem}.{os.getpid()}.part{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_whole(path: Path, content: bytes | memoryview) -> None:
    with written_whole(path) as scratch:
        scratch.write_bytes(content)
