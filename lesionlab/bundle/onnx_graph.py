"""An exported model as one ONNX graph, from pixels to decision."""

import logging
import os
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from datamodules.errors import UserError
from lesionlab.bundle.predictor import Predictor

ONNX = "model.onnx"
INPUT, OUTPUTS = "images", ["logit", "probability", "decision"]
TOLERANCE = 1e-3


class _Whole(nn.Module):
    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.backbone, self.head, self.decision = model.backbone.cpu(), model.head, model.decision

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, rule = self.head(self.backbone(images)), self.decision
        return logits, torch.sigmoid(rule.slope * logits + rule.intercept), logits >= rule.threshold


def write_onnx(folder: Path) -> float:
    """Add the graph to an exported model. Returns its logits' largest difference from torch's."""
    whole = _Whole(Predictor(folder)).eval()
    coarse = torch.rand(5, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    images = nn.functional.interpolate(coarse, whole.backbone.size, mode="bilinear")
    _save(whole, images[:2], folder / ONNX)

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read on import
    from onnxruntime import InferenceSession

    session = InferenceSession(folder / ONNX, providers=["CPUExecutionProvider"])
    # Neither batch has the size that was traced.
    found = np.concatenate([session.run(None, {INPUT: x.numpy()})[0] for x in images.split(4)])
    with torch.no_grad():
        expected = whole(images)[0].numpy()
    difference = float(np.abs(found - expected).max())
    if not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise UserError(
            f"The ONNX graph's logits differ from torch's by {difference:.2g}. Leave out --onnx."
        )
    return difference


def _save(whole: _Whole, images: Tensor, path: Path) -> None:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own deprecations
            program = torch.onnx.export(
                whole,
                (images,),
                input_names=[INPUT],
                output_names=OUTPUTS,
                dynamic_shapes=[{0: "batch"}],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"torch cannot turn {whole.backbone.name} into ONNX. Leave out --onnx."
        ) from error
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # each node has a stack trace, with paths
    program.save(path)
