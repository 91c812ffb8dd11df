"""One phase's steps: its optimiser and its schedule."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import distributed, nn, optim
from torch.optim import lr_scheduler

from neurobgs.errors import UserError
from neurobgs.ranks import ranks
from neurobgs.training.history import Row
from neurobgs.training.muon import Muon
from neurobgs.training.recipe import Phase

if TYPE_CHECKING:
    from neurobgs.training.driver import Trainee

MAX_GRADIENT_NORM = 1.0


class TrainingFailed(UserError):
    """Resuming would fail in the same way."""


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Stepper:
    def __init__(self, trainee: "Trainee", phase: Phase) -> None:
        trainee.begin(phase)
        self.trainee, self.phase = trainee, phase
        self.module: nn.Module = trainee
        if ranks() > 1:
            self.module = nn.parallel.DistributedDataParallel(trainee, find_unused_parameters=True)
        self.bfloat16 = phase.bfloat16 and _has_bfloat16(trainee.device)
        # A phase that is lengthened for several videos shrinks the weights no more in all.
        share = phase.length(trainee.steps_per_epoch) / trainee.length_of(phase)
        decay = phase.weight_decay * share
        self.optimiser = _optimiser(trainee.parameter_groups(phase), phase, decay)
        self.schedule = _schedule(self.optimiser, phase, trainee.length_of(phase))
        self.epoch_losses: list[float] = []

    def step(self, rng: np.random.Generator) -> Row:
        torch.default_generator.manual_seed(int(rng.integers(2**62)))
        with torch.autocast(self.trainee.device.type, torch.bfloat16, enabled=self.bfloat16):
            loss = self.module(rng)
        self.optimiser.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self.trainee.parameters(), MAX_GRADIENT_NORM, foreach=True)
        value = loss.item()
        if not math.isfinite(value + float(norm)):
            raise TrainingFailed(
                "Training diverged: the loss is not finite. Lower the recipe's `learning_rate`."
            )
        self.optimiser.step()
        rate = self.optimiser.param_groups[-1]["lr"]
        self._advance_schedule(value)
        return {"learning_rate": rate, "loss": value} | self.trainee.noted

    def _advance_schedule(self, loss: float) -> None:
        if self.phase.schedule == "one_cycle":
            self.schedule.step()
            return
        self.epoch_losses.append(loss)
        if len(self.epoch_losses) == self.trainee.steps_per_epoch:
            total = torch.tensor(sum(self.epoch_losses), device=self.trainee.device)
            if ranks() > 1:
                distributed.all_reduce(total)
            self.schedule.step(*([float(total)] if self.phase.schedule == "plateau" else []))
            self.epoch_losses = []

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimiser": self.optimiser.state_dict(),
            "schedule": self.schedule.state_dict(),
            "epoch_losses": self.epoch_losses,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimiser.load_state_dict(state["optimiser"])
        # Fused Adam's kernel takes these on trust to be laid out as their parameter is.
        for parameter, moments in self.optimiser.state.items():
            for name in moments.keys() & {"exp_avg", "exp_avg_sq"}:
                moments[name] = torch.empty_like(parameter).copy_(moments[name])
        self.schedule.load_state_dict(state["schedule"])
        self.epoch_losses = state["epoch_losses"]


def _optimiser(groups: list[dict[str, Any]], phase: Phase, decay: float) -> optim.Optimizer:
    shared: dict[str, Any] = {"lr": phase.learning_rate, "weight_decay": decay}
    if phase.optimiser in ("adam", "adamw"):
        adam = optim.AdamW if phase.optimiser == "adamw" else optim.Adam
        return adam(
            groups,
            betas=(phase.momentum, 0.99 if adam is optim.AdamW else 0.999),
            fused=True,
            **shared,
        )
    kind = {"muon": Muon, "rmsprop": optim.RMSprop, "sgd": optim.SGD}[phase.optimiser]
    return kind(groups, momentum=phase.momentum, **shared)


def _schedule(optimiser: optim.Optimizer, phase: Phase, steps: int) -> Any:
    epochs = phase.decay_epochs
    match phase.schedule:
        case "one_cycle":
            # A linear rise over the first twentieth, then a linear fall to nothing.
            rise = max(1, steps // 20)
            return lr_scheduler.LambdaLR(
                optimiser, lambda step: min((step + 1) / rise, (steps - step) / (steps - rise + 1))
            )
        case "constant":
            return lr_scheduler.LambdaLR(optimiser, lambda _: 1.0)
        case "step":
            return lr_scheduler.StepLR(optimiser, epochs[0], phase.decay)
        case "multistep":
            return lr_scheduler.MultiStepLR(optimiser, epochs, phase.decay)
        case "plateau":
            return lr_scheduler.ReduceLROnPlateau(optimiser, factor=phase.decay, patience=epochs[0])
