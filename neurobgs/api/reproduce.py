"""`reproduce`: a paper's protocol on a benchmark, as jobs that can be stopped and shared."""

import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from neurobgs.api.papers.mbs import MbsPaper
from neurobgs.api.papers.protocol import Job, Measures, Paper, Settings, Table
from neurobgs.api.papers.saen import SaenPaper
from neurobgs.api.train import train
from neurobgs.datasets.clip import Clip
from neurobgs.datasets.sources import open_source
from neurobgs.devices import open_device
from neurobgs.errors import UserError
from neurobgs.evaluation.tables import csv_table, text_table
from neurobgs.files import PathLike, check_output, write_whole
from neurobgs.ranks import rank, ranks
from neurobgs.training.recipe import RecipeLike, overlaid, read_table

log = logging.getLogger(__name__)

PAPERS: dict[str, Callable[[Path, list[Clip], Settings], Paper]] = {
    "CDnet": SaenPaper,
    "DAVIS": SaenPaper,
    "ApolloScape": MbsPaper,
}
SETTINGS_FILE, REPORT_FILE = "settings.json", "tables.txt"


@dataclass(frozen=True)
class Reproduction:
    paper: str
    tables: tuple[Table, ...]
    notes: tuple[str, ...]
    """How the run differs from the paper's."""
    unfinished: tuple[str, ...]
    """Jobs that other processes have yet to finish. The tables leave them out."""

    def text(self) -> str:
        tables = (f"{each.title}\n{text_table(each.header, each.rows)}" for each in self.tables)
        notes = [*self.notes, "Scores and rates are fractions, but for PWC; energy is a frame's."]
        if self.unfinished:
            notes.append(f"Not finished, and left out: {', '.join(self.unfinished)}.")
        return "\n\n".join([self.paper, *tables, "\n".join(notes)]) + "\n"


def reproduce(
    root: PathLike,
    output: PathLike,
    *,
    per: Literal["video", "category"] | None = None,
    split: str | None = None,
    split_seed: int = 0,
    seed: int = 0,
    steps: int | None = None,
    crop: int | None = None,
    recipe: RecipeLike = None,
    backbone: str | None = None,
    backbone_weights: PathLike | None = None,
    device: str = "cpu",
    overwrite: bool = False,
) -> Reproduction:
    """Train and score SAEN-BGS on CDnet or DAVIS, or MBS-Net on ApolloScape, as their papers do.

    `split` is "small" or "large" (the default), or one of `train`'s. `steps`, `crop` and `recipe`
    shorten or change the training, and the tables say so. The same call continues a stopped run.
    Under `torchrun`, each process takes its share of the models.
    """
    if per not in (None, "video", "category"):
        raise UserError(f"--per is video or category, not {per!r}.")
    if steps is not None and steps < 2:
        raise UserError(f"--steps must be 2 or more, not {steps}.")
    if crop is not None and crop < 8:
        raise UserError(f"--crop must be 8 or more, not {crop}.")
    open_device(device)
    clips = open_source(root)
    if clips[0].benchmark not in PAPERS:
        raise UserError(
            f"{root} is not laid out as CDnet, DAVIS or ApolloScape, which the papers use. "
            "For other footage, run `neurobgs train` and `neurobgs evaluate`."
        )
    weights = None if backbone_weights is None else str(backbone_weights)
    changes = read_table(recipe)
    settings = Settings(per, split, split_seed, seed, steps, crop, changes, backbone, weights)
    paper = PAPERS[str(clips[0].benchmark)](Path(root), clips, settings)
    videos = {f"{clip.category}/{clip.name}": len(clip.labelled) for clip in clips}
    described = json.dumps(asdict(settings) | {"labelled_frames": videos}, indent=1, default=str)
    run = _Run(Path(output), described, paper)
    mine = paper.jobs[rank() :: ranks()]
    run.open(root, mine, overwrite)

    failures = []
    for number, job in enumerate(mine, 1):
        if run.result(job) is None:
            log.info("%s (%d of %d)", job.name, number, len(mine))
            try:
                run.do(job, settings, device)
            except UserError as error:  # One model that fails should not cost a night's others.
                log.warning("%s failed: %s", job.name, error)
                failures.append(f"{job.name}: {error}")
            run.write_tables()
    if failures:
        raise UserError(f"{len(failures)} of {len(mine)} models failed. {failures[0]}")
    return run.write_tables()


@dataclass(frozen=True)
class _Run:
    """The output folder. A job is finished once its result, made with these settings, is there."""

    folder: Path
    settings: str
    paper: Paper

    def open(self, root: PathLike, mine: list[Job], overwrite: bool) -> None:
        path = self.folder / SETTINGS_FILE
        # Another process may be writing the settings under a hidden name at this moment.
        found = [entry for entry in self.folder.glob("*") if not entry.name.startswith(".")]
        has_results = path in found and self.folder / "models" in found
        if has_results and not overwrite and path.read_bytes() != self.settings.encode():
            raise UserError(
                f"{self.folder} holds a run with other settings or videos (see {SETTINGS_FILE}). "
                "Repeat that run's command, choose another output, or add --overwrite."
            )
        free = overwrite or path in found or not found
        check_output(self.folder, overwrite=free, inputs=[root], folder=True)
        for job in mine if overwrite else ():
            for suffix in (".json", ".h5", ".h5.checkpoint"):
                self._path(job, suffix).unlink(missing_ok=True)
        write_whole(path, self.settings.encode())

    def do(self, job: Job, settings: Settings, device: str) -> None:
        model = self._path(job, ".h5")
        if not model.exists():
            training = overlaid(job.training, {"recipe": settings.recipe})
            with _as_only_process():
                train(
                    output=model,
                    preset="paper",
                    seed=settings.seed,
                    device=device,
                    resume=True,
                    **training,
                )
        result = {"measures": job.measure(model), "settings": self.settings}
        write_whole(self._path(job, ".json"), json.dumps(result).encode())

    def result(self, job: Job) -> Measures | None:
        try:
            result = json.loads(self._path(job, ".json").read_bytes())
        except (OSError, ValueError):
            return None
        return result["measures"] if result["settings"] == self.settings else None

    def write_tables(self) -> Reproduction:
        """Again if another process has finished a job meanwhile, so that the fullest stay."""
        while True:
            finished = self._finished()
            report = Reproduction(
                self.paper.title,
                tuple(self.paper.tables(finished) if finished else ()),
                tuple(self.paper.notes),
                tuple(job.name for job in self.paper.jobs if job.name not in finished),
            )
            for table in report.tables:
                content = csv_table(table.header, table.rows).encode(errors="replace")
                write_whole(self.folder / f"{table.name}.csv", content)
            write_whole(self.folder / REPORT_FILE, report.text().encode(errors="replace"))
            if self._finished() == finished:
                return report

    def _finished(self) -> dict[str, Measures]:
        return {job.name: result for job in self.paper.jobs if (result := self.result(job))}

    def _path(self, job: Job, suffix: str) -> Path:
        return self.folder / "models" / f"{job.name}{suffix}"


@contextmanager
def _as_only_process() -> Iterator[None]:
    """Here the ranks share the models, so `train` must not have them share one model's batches."""
    hidden = {name: os.environ.pop(name) for name in ("RANK", "WORLD_SIZE") if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)
