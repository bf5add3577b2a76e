"""A shim for TorchScript modules, whose bytes hold their code as well as their weights."""

import io
from typing import Any

import torch
from torch.jit._serialization import load, save  # From torch 2.16, `torch.jit` lacks them.

from .._storage.decoding import check_archive, refusing
from .pytorch import PyTorchShim
from .pytorch_grad_scaler import PyTorchGradScaler


def _load_script(_: Any, data: bytes, device: torch.device) -> Any:
    with refusing("Cannot read the saved TorchScript module"):
        check_archive(data)
        # TorchScript can't load straight onto every kind of device.
        return load(io.BytesIO(data), map_location="cpu").to(device)


class TorchScriptShim(PyTorchShim):
    """`model` may be None, for a shim to load into. Loading runs code: trust the source."""

    def __init__(
        self,
        model: torch.jit.ScriptModule | None,
        config: Any = None,
        optimizer: Any = None,
        mixed_precision: bool = False,
        grad_scaler: PyTorchGradScaler | None = None,
        device: torch.device | None = None,
    ) -> None:
        if not isinstance(model, torch.jit.ScriptModule | None):
            raise ValueError(f"TorchScriptShim takes a ScriptModule or None, got {type(model)}.")
        super().__init__(model, config, optimizer, mixed_precision, grad_scaler, device)

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        save(self._model, buffer)
        return self._dump("model", buffer.getvalue())

    def from_bytes(self, bytes_data: bytes) -> PyTorchShim:
        return self._load(bytes_data, "model", _load_script)
