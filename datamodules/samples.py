"""What batches are gathered from."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from datamodules.shards import Array, Mapped

# The share of a GPU's free memory that one set of samples may take.
RESIDENT_SHARE = 0.2


@dataclass
class Samples:
    """uint8 images (N, S, S, 3) or features (N, D). Samples whose labels are hidden have none."""

    inputs: Mapped | Array
    labels: Array | None = None
    _resident: dict[torch.device, Tensor | None] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, indices: Array, device: torch.device) -> Tensor:
        """Features (B, D), or images (B, 3, S, S) that are channels-last in memory."""
        if device not in self._resident:
            self._resident[device] = self._upload(device)
        resident = self._resident[device]
        taken = (
            to_device(self.inputs[indices], device)
            if resident is None
            else resident[to_device(indices, device)]
        )
        return taken.permute(0, 3, 1, 2) if taken.ndim == 4 else taken

    def _upload(self, device: torch.device) -> Tensor | None:
        if device.type != "cuda":
            return None
        if self.inputs.nbytes > RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
            return None
        whole = torch.empty(
            self.inputs.shape, dtype=torch.as_tensor(self.inputs[:1]).dtype, device=device
        )
        for start in range(0, len(self), 256):
            whole[start : start + 256] = torch.from_numpy(self.inputs[start : start + 256])
        return whole


def to_device(array: Array, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
