"""The front end, set up from what an export says of itself. It is shipped beside each export."""

import base64
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Picture, Planes, Size
from neurobgs.frontend.host import Host
from neurobgs.graph.graph import spikes_named
from neurobgs.model import Preprocessing, checked_size


class FrontEnd:
    """Frames to a network's input, and its logits to masks. Use one for each video.

    `about` is the export's metadata, or its .npz. `fps` is the video's frame rate.
    """

    def __init__(self, about: Mapping[str, Any], fps: float | None = None) -> None:
        size = checked_size(np.array(str(about["working_size"]).split(), int).tolist())
        preprocessing = Preprocessing(tuple(str(about["planes"]).split()), size, int(about["gate"]))
        state = {}
        if "background" in about:
            *image, deviation = _picture(about["background"])
            state = {"image": np.stack(image), "deviation": deviation}
        if "unknown" in about:
            (state["unknown"],) = _picture(about["unknown"])
        self.host = Host(preprocessing, state, fps, moving_camera=not int(about["fixed_camera"]))
        self._levels = int(about["levels"])

    def planes(self, frame: Picture) -> NDArray[np.float32]:
        """The network's input for the next BGR frame: [1, channels, height, width]."""
        return self.expanded(self.host.planes(frame))

    def expanded(self, planes: Planes) -> NDArray[np.float32]:
        """The network's input for the host's own planes."""
        return spikes_named(planes, self._levels)[None].astype(np.float32)

    def mask(self, logits: Any, size: Size) -> Picture:
        """Logits [1, classes, height, width] to a 0/255 mask of the frame's height and width."""
        (found,) = np.asarray(logits)
        return self.host.mask(found[1] - found[0] if len(found) == 2 else found[0], size)


def _picture(stored: NDArray | str) -> Picture:
    """[channels, height, width]. ONNX's metadata is text, so there it is a PNG in base64."""
    if not isinstance(stored, str):
        return stored
    image = cv2.imdecode(np.frombuffer(base64.b64decode(stored), np.uint8), cv2.IMREAD_UNCHANGED)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
