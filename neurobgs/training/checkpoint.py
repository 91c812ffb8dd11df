"""A run's state between two steps, in one file that is never trusted to hold code."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from neurobgs.errors import UserError
from neurobgs.files import remove_scratch, write_whole
from neurobgs.ranks import rank
from neurobgs.training import processes


@dataclass(frozen=True)
class Checkpoint:
    """Only the first process touches the file, so machines need share no disk."""

    path: Path
    run: str
    """Identifies the recipe, seed and data, so that no other run continues from it."""

    def save(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()
        torch.save(state | {"run": self.run}, content)
        write_whole(self.path, content.getbuffer())

    def load(self) -> dict[str, Any] | None:
        """None if the run was stopped before it had saved anything."""
        found = not rank() and self.path.exists()
        content = processes.from_first(self.path.read_bytes() if found else None)
        if content is None:
            return None
        with self.damage_reported():
            archive = zipfile.ZipFile(io.BytesIO(content))
            # torch verifies no checksum, and would unpack an archive of any size.
            if sum(part.file_size for part in archive.filelist) > len(content) or archive.testzip():
                raise ValueError("not as it was written")
            state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
            run = str(state["run"])
        if run != self.run:
            raise UserError(
                f"{self.path} is from a run with other data, recipe or seed. Repeat that run's "
                "command, or start again with --overwrite in place of --resume."
            )
        return state

    def discard(self) -> None:
        if not rank():
            self.path.unlink(missing_ok=True)
            remove_scratch(self.path)

    @contextmanager
    def damage_reported(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Damage can make zipfile and torch raise almost anything.
            raise UserError(
                f"{self.path} is damaged or is not a checkpoint. Delete it to start again."
            ) from error
