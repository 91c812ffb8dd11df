"""The one training loop: seeds, phases, history, checkpoints and several processes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from neurobgs.devices import open_device
from neurobgs.model import Kind, Model
from neurobgs.ranks import rank
from neurobgs.training import processes
from neurobgs.training.checkpoint import Checkpoint
from neurobgs.training.examples import Examples
from neurobgs.training.history import History, Row
from neurobgs.training.progress import Progress
from neurobgs.training.recipe import Phase
from neurobgs.training.stepper import Stepper

CHECKPOINT_SECONDS = 15.0
VALIDATIONS = 20


class Trainee(nn.Module):
    """A network with its batches and loss. All that training changes is in its `state_dict`."""

    recipe_type: ClassVar[type[Any]]
    steps_per_epoch: int

    def __init__(self, kind: Kind, recipe: Any, examples: Examples, start: Model | None) -> None:
        """A subclass builds its network here, with the weights of `start` if there is one."""
        super().__init__()
        self.recipe, self.examples = recipe, examples
        self.phases: Sequence[Phase] = recipe.phases
        self.noted: Row = {}

    def begin(self, phase: Any) -> None:
        """Set the network up for one of `phases`. Called again on resuming."""

    def parameter_groups(self, phase: Any) -> list[dict[str, Any]]:
        return [{"params": list(self.parameters())}]

    def forward(self, rng: np.random.Generator) -> Tensor:
        """Draw a batch with `rng` alone, and return its loss."""
        raise NotImplementedError

    def note(self, **measures: Tensor | float) -> None:
        """Called by `forward`, for the history: the parts of the loss, and a spike rate."""
        with torch.no_grad():
            self.noted = {name: float(value) for name, value in measures.items()}

    def logits(self, planes: Tensor) -> Tensor:
        """Of whole frames, for validation. They may be padded below and to the right."""
        return self.get_submodule("network")(planes)

    def to_model(self, seed: int) -> Model:
        raise NotImplementedError

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def total_steps(self) -> int:
        return sum(map(self.length_of, self.phases))

    def length_of(self, phase: Phase) -> int:
        return phase.length(self.steps_per_epoch, len(self.examples.video_starts))


def fit(
    trainee: Trainee,
    seed: int,
    device: str = "cpu",
    checkpoint: Checkpoint | None = None,
    resume: bool = False,
    history: History | None = None,
    validate: Callable[[], float | None] | None = None,
) -> None:
    """Train through every phase. A step's randomness depends only on the seed and its number."""
    trainee.to(open_device(device)).train()
    processes.join(trainee.device)
    saved = checkpoint.load() if checkpoint and resume else None
    history, steps = history or History(), trainee.total_steps
    step, end, saved_at = 0, 0, time.monotonic()
    if checkpoint and saved:
        with checkpoint.damage_reported():
            trainee.load_state_dict(saved["trainee"])
            step = range(steps + 1).index(saved["step"])
            history.rows = msgspec.json.decode(
                saved.get("history", "[]"), type=list[dict[str, int | float]]
            )
    elif checkpoint:
        checkpoint.discard()
    seconds = history.rows[-1]["seconds"] if history.rows else 0.0
    with (
        _memory_errors(),
        torch.random.fork_rng([]),
        exact_arithmetic(),
        Progress(step, steps) as progress,
    ):
        for number, phase in enumerate(trainee.phases):
            end += trainee.length_of(phase)
            stepper = Stepper(trainee, phase)
            if checkpoint and saved and step < end and saved.get("phase_end") == end:
                with checkpoint.damage_reported():
                    stepper.load_state_dict(saved["stepper"])
            while step < end:
                began = time.perf_counter()
                measures = stepper.step(np.random.default_rng([seed, step, rank()]))
                step, seconds = step + 1, round(seconds + time.perf_counter() - began, 4)
                if rank():
                    continue
                row = {"step": step, "phase": number, "seconds": seconds} | measures
                is_due = step == end or step * VALIDATIONS % steps < VALIDATIONS
                if validate and is_due and (score := validate()) is not None:
                    row["validation_f"] = score
                progress.show(row)
                history.add(row)
                if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                    state = {"trainee": trainee.state_dict(), "stepper": stepper.state_dict()}
                    rows = msgspec.json.encode(history.rows).decode()
                    checkpoint.save(state | {"step": step, "phase_end": end, "history": rows})
                    history.save()
                    saved_at = time.monotonic()
    trainee.cpu().eval()


def exact_arithmetic() -> Any:
    """On a GPU, TF32 would change spikes, and cuDNN's free choice of kernels would change runs."""
    return torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)


@contextmanager
def _memory_errors() -> Iterator[None]:
    """torch reports a failed allocation as a RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise MemoryError(str(error)) from error
        raise
