"""torch's devices, by the names that users give."""

import os

import torch

from neurobgs.errors import UserError


def open_device(name: str) -> torch.device:
    """Under `torchrun`, plain `cuda` is this process's own GPU."""
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    try:
        probe = torch.ones(1, device=name).add(1)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:120]
        raise UserError(f"Cannot use the device {name!r} ({cause}). Try --device cpu.") from error
    return probe.device
