"""Frame in, mask out, with the habits of OpenCV's background subtractors."""

import copy
import logging
from collections.abc import Sequence
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes, Size
from neurobgs.compiling import start_numba
from neurobgs.errors import UserError
from neurobgs.files import PathLike
from neurobgs.frontend.host import Host
from neurobgs.inference import opencv
from neurobgs.inference.backends import Backend, BatchBackend, log_odds_of, open_backend
from neurobgs.inference.result import Blob, Result, probabilities_of
from neurobgs.inference.settings import Settings
from neurobgs.inference.state import State, write_state
from neurobgs.model import Model, SpikingModel

if TYPE_CHECKING:
    from neurobgs.engine.engine import Engine
    from neurobgs.inference.crf import TemporalCRF

log = logging.getLogger(__name__)

_UINT8 = np.dtype(np.uint8)


class Subtractor(Settings):
    """Made by `neurobgs.load`. Use one for each camera. Calls from several threads take turns."""

    def __init__(
        self, model: Model, host: Host, backend: Backend, crf: "TemporalCRF | None" = None
    ) -> None:
        super().__init__(host, crf)
        start_numba()
        self.model, self.backend = model, backend
        self.open_backend = partial(open_backend, None, model)
        """Gives a copy its back end."""
        self._scale, self._as_uint8 = model.logit_scale, opencv.FrameReader()
        self._last: tuple[Result, Planes] | None = None
        self._warnings: set[str] = set()

    def apply(
        self, image: Picture, fgmask: Picture | None = None, learningRate: float = -1
    ) -> Picture:
        """The 0/255 mask of a BGR or grey frame, at the frame's size.

        `learningRate` −1 lets the background look after itself, 0 freezes it, and 1 replaces it
        with this frame. The mask is written into `fgmask` if that has the right shape and type.
        """
        if fgmask is not None and not isinstance(fgmask, np.ndarray | cv2.UMat):
            raise UserError("`fgmask` must be an array or None. Give a rate as `learningRate=`.")
        with self._turn:
            mask = self.observe(image, learningRate).mask()
        if fgmask is None and type(image) is np.ndarray:
            return mask
        return opencv.returned(mask, image, fgmask)

    def apply_batch(self, images: Sequence[Picture]) -> list[Picture]:
        """What `apply` gives for these frames in turn. A torch back end takes them in one pass."""
        with self._turn:
            pairs = zip(self.observe_batch(images), images, strict=True)
            return [opencv.returned(result.mask(), image, None) for result, image in pairs]

    def observe(self, image: Picture, learning_rate: float = -1) -> Result:
        """`apply`, without making the mask."""
        with self._turn:
            planes, size = self._planes(image, learning_rate)
            return self._result(self.backend.logits(planes), planes, size)

    def observe_batch(self, images: Sequence[Picture]) -> list[Result]:
        with self._turn:
            if not isinstance(self.backend, BatchBackend):
                return [self.observe(image) for image in images]
            inputs = [(planes.copy(), size) for planes, size in map(self._planes, images)]
            alike = groupby((planes for planes, _ in inputs), np.shape)
            batches = (self.backend.batch_logits(np.stack(list(batch))) for _, batch in alike)
            pairs = zip(chain.from_iterable(batches), inputs, strict=True)
            return [self._result(logits, *given) for logits, given in pairs]

    def skip(self, image: Picture) -> None:
        """Let a frame go by whose mask is not wanted. The network itself keeps no state."""
        with self._turn:
            if self.crf:
                self.observe(image)
            elif self.keeps_background:
                self._planes(image)

    def probabilities(self) -> NDArray[np.float32]:
        """The last frame's foreground probabilities, at its size. They are 0 outside the `roi`."""
        with self._turn:
            return self._last_frame()[0].probabilities()

    def blobs(self) -> list[Blob]:
        """The `box`, `area` and `confidence` of each blob in the last mask, the largest first."""
        with self._turn:
            return self._last_frame()[0].blobs()

    def spikes(self) -> dict[str, NDArray[np.bool_]]:
        """Each spiking layer's on the last frame: [steps, channels, height, width]."""
        from neurobgs.inference.spikes import spikes_of

        with self._turn:
            return spikes_of(self._engine(), self._last_frame()[1])

    def membranes(self) -> dict[str, NDArray[np.int64]]:
        """Laid out as `spikes`: in the graph's integers, at the end of each step."""
        from neurobgs.inference.spikes import membranes_of

        with self._turn:
            return membranes_of(self._engine(), self._last_frame()[1])

    def getBackgroundImage(self) -> Picture:
        """The background as it stands, in BGR at the frames' size."""
        if not self.keeps_background:
            raise UserError("This model reads single frames and keeps no background.")
        with self._turn:
            if not (self.host.background and self.host.frame_size):
                raise UserError("There is no background yet. Call `apply` on a frame first.")
            return cv2.resize(self.host.background.image(), self.host.frame_size[::-1])

    def reset(self) -> None:
        """Forget every frame so far, as at the start of a new video."""
        with self._turn:
            self._last = None
            self.host.reset()
            self._warnings.clear()
            if self.crf:
                self.crf.reset()

    def save_state(self, path: PathLike) -> None:
        """Write all that it has learnt, whole or not at all. `load(state=path)` carries on."""
        write_state(Path(path), self.snapshot())

    def snapshot(self) -> State:
        with self._turn:
            return {"host": self.host.snapshot(), "crf": self.crf.snapshot() if self.crf else {}}

    def restore(self, state: State) -> None:
        with self._turn:
            self.reset()
            self.host.restore(state["host"])
            if self.crf:
                self.crf.restore(state["crf"])

    def __reduce__(self) -> tuple[Any, ...]:
        """Kernels hold their buffers' addresses, so a copy makes its own, and shares nothing."""
        with self._turn:
            host = copy.copy(self.host)
            host.reset()
            return _copy, (self.model, host, self.open_backend, self.settings(), self.snapshot())

    @property
    def keeps_background(self) -> bool:
        return self.host.uses_background

    @property
    def has_background(self) -> bool:
        """It keeps one, and has seen a frame."""
        return self.host.background is not None

    @property
    def on_gpu(self) -> bool:
        return isinstance(self.backend, BatchBackend) and self.backend.on_gpu

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise opencv.no_attribute(name)

    def _planes(self, image: Any, learning_rate: float = -1) -> tuple[Planes, Size]:
        if type(image) is not np.ndarray or image.dtype is not _UINT8:
            image = self._as_uint8(image)
        host, self._last = self.host, None
        size = host.frame_size
        try:
            return host.planes(image, learning_rate), image.shape[:2]
        except UserError:
            raise
        except BaseException:
            if image.shape[:2] != size:  # Ctrl-C came while it was setting up for this size.
                host.reset()
            raise

    def _result(self, logits: NDArray, planes: Planes, size: Size) -> Result:
        host, roi, scores, scale = self.host, self._roi, log_odds_of(logits), self._scale
        if roi is not None and roi.shape != size:
            raise UserError(
                f"The region of interest is {roi.shape[1]}×{roi.shape[0]}, but the "
                f"frames are {size[1]}×{size[0]}. Draw it on one of the frames."
            )
        if self.crf:
            scores = self.crf.refine(probabilities_of(scores, scale))
            result = Result(host, scores, self._threshold, None, size, roi, self.min_area)
        else:
            result = Result(host, scores, self._log_odds / scale, scale, size, roi, self.min_area)
        self._last = result, planes
        trouble = host.background and host.background.trouble
        if trouble and trouble not in self._warnings:
            self._warnings.add(trouble)
            log.warning("Warning: %s", trouble)
        return result

    def _last_frame(self) -> tuple[Result, Planes]:
        if self._last is None:
            raise UserError("There is no last frame to describe. Call `apply` on one first.")
        return self._last

    def _engine(self) -> "Engine":
        """Every back end gives the same spikes, and this one can show them."""
        from neurobgs.engine.engine import Engine

        if not isinstance(self.model, SpikingModel):
            raise UserError(f"This model is an ANN ({self.model.kind!r}), so it has no spikes.")
        return self.backend if isinstance(self.backend, Engine) else Engine(self.model.graph, 1)


def _copy(
    model: Model, host: Host, opener: partial[Backend], settings: dict[str, Any], state: State
) -> Subtractor:
    subtractor = Subtractor(model, copy.deepcopy(host), opener())
    subtractor.open_backend = opener
    for name in ("threshold", "roi", "min_area"):
        setattr(subtractor, name, settings[name])
    if settings["crf"]:
        from neurobgs.inference.crf import TemporalCRF

        subtractor.crf = TemporalCRF(**settings["crf"])
    subtractor.restore(state)
    return subtractor
