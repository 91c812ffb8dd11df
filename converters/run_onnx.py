"""Runs an ONNX network in ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurobgs.arrays import Planes
from neurobgs.errors import UserError
from neurobgs.model import AnnModel, Model, SpikingModel


class OnnxRuntime:
    """Runs an ONNX network that may come from a stranger's model file."""

    def __init__(self, network: bytes, threads: int | None = None) -> None:
        import onnx

        with _damage_reported():
            _check_self_contained(onnx.ModelProto.FromString(network))
        self._network, self._threads = network, threads
        self._shape: tuple[int, ...] = ()

    def logits(self, planes: Planes) -> NDArray[np.float32]:
        with _damage_reported():
            (logits,) = self.outputs(planes, ["logits"])
            if logits.shape not in [(1, classes, *planes.shape[1:]) for classes in (1, 2)]:
                raise ValueError(f"its logits have the shape {logits.shape}")
        return logits[0]

    def outputs(self, planes: Planes, names: list[str]) -> list[NDArray[np.float32]]:
        if planes.shape != self._shape:
            self._session, self._shape = self._open(*planes.shape[1:]), planes.shape
        return self._session.run(names, {"planes": planes[None].astype(np.float32)})

    def _open(self, height: int, width: int) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads or 0
        options.log_severity_level = 4
        options.add_session_config_entry("session.load_model_format", "ONNX")
        # Else its threads spin on between a camera's frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # With the size known, the padding and cropping are folded away.
        for name, length in {"batch": 1, "height": height, "width": width}.items():
            options.add_free_dimension_override_by_name(name, length)
        return onnxruntime.InferenceSession(
            self._network, options, ["CPUExecutionProvider"], enable_fallback=False
        )


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no narrower base.
        cause = " ".join(str(error).split())[:200]
        raise UserError(
            f"The model's ONNX network cannot run ({cause}). Copy or train the model again."
        ) from error


def _check_self_contained(message: Any) -> None:
    """Refuse, at any depth, what could read another file or never end."""
    import onnx

    if isinstance(message, onnx.TensorProto):
        if message.data_location or message.external_data:
            raise ValueError("it refers to data in another file")
        return
    if isinstance(message, onnx.NodeProto) and (message.domain or message.op_type == "Loop"):
        raise ValueError(f"it uses the operator {message.op_type!r}")
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _check_self_contained(part)


def onnx_form(model: Model) -> bytes:
    """An ANN's own, or one made from a spiking model's graph."""
    if isinstance(model, AnnModel):
        return model.onnx
    from neurobgs.converters.to_onnx import to_onnx

    assert isinstance(model, SpikingModel)
    return to_onnx(model.graph).SerializeToString()
