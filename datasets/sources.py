"""From what a user names to clips."""

from pathlib import Path

from neurobgs.datasets import cdnet
from neurobgs.datasets.clip import Clip
from neurobgs.errors import UserError
from neurobgs.files import PathLike


def open_source(source: PathLike, labels: PathLike | None = None) -> list[Clip]:
    clips = cdnet.find_clips(Path(source))
    if not clips or labels:
        raise UserError(f"{source}: only a folder in CDnet's layout, with its own labels, is read.")
    return clips
