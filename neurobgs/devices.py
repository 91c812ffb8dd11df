"""torch's devices, by the names that users give."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from neurobgs.errors import UserError

_CUDNN_SETTING = threading.Lock()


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


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Its Winograd and FFT convolutions are not exact on integers; torch's own are.

    The setting is the whole process's, so threads take turns.
    """
    with _CUDNN_SETTING, torch.backends.cudnn.flags(enabled=False):
        yield
