"""Picks the frames that a page shows, as they stream past."""

import numpy as np
from numpy.typing import NDArray

from neurobgs.evaluation.metrics import Counts
from neurobgs.report.pictures import Scene
from neurobgs.report.wording import percent


class Scenes:
    """The best and worst frames of the `judged` method, or without labels its fullest."""

    def __init__(self, judged: str) -> None:
        self._judged = judged
        self._kept: dict[str, tuple[tuple[float, ...], Scene]] = {}

    def offer(
        self, name: str, image: NDArray, label: NDArray | None, masks: dict[str, NDArray]
    ) -> None:
        mask = masks[self._judged]
        merits: dict[str, tuple[float, ...]]
        if label is None:
            merits, detail = {"Most foreground": (int(np.count_nonzero(mask)),)}, ""
        else:
            counts = Counts.of(mask, label)
            # By F alone, the worst frame would be one with a few pixels of foreground.
            wrong = counts.fp + counts.fn
            merits = {"Best frame": (counts.f_measure or 0, counts.tp), "Worst frame": (wrong,)}
            detail = f" (F {percent(counts.f_measure)}, {wrong:,} pixels wrong)"
        for title, merit in merits.items():
            if title not in self._kept or merit > self._kept[title][0]:
                scene = Scene(f"{title} for {self._judged}: {name}{detail}", image, label, masks)
                self._kept[title] = merit, scene

    def chosen(self) -> list[Scene]:
        return [scene for _, scene in self._kept.values()]
