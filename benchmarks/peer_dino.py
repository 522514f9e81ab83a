"""DINO from lightly's transform, head and loss. Crops of one size share a forward pass."""

from copy import deepcopy
from typing import Any

import torch
from lightly.loss import DINOLoss
from lightly.models.modules import DINOProjectionHead
from lightly.models.utils import update_momentum
from lightly.transforms.dino_transform import DINOTransform
from torch import Tensor

from benchmarks.peer import Peer, Task


class DINO(Peer):
    transform: Any

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        stage, views = task.stage, task.stage["views"]
        self.head_only, self.clip = stage["head_epochs"] > 0, stage["clip"]
        shape = (self.width, stage["hidden"], stage["bottleneck"], stage["prototypes"])
        self.head = DINOProjectionHead(*shape, freeze_last_layer=1)
        self.teacher_head = DINOProjectionHead(*shape).requires_grad_(False)
        self.teacher = deepcopy(self.backbone).requires_grad_(False)
        self.backbone.requires_grad_(not self.head_only)
        for backbone in (self.backbone, self.teacher):
            backbone.train(not self.head_only)
        self.criterion = DINOLoss(stage["prototypes"])
        self.transform = DINOTransform(
            global_crop_size=task.size,
            global_crop_scale=views["global_scale"],
            local_crop_size=views["local_size"],
            local_crop_scale=views["local_scale"],
            n_local_views=views["local_crops"],
            vf_prob=0.5,
            rr_prob=0.5,
        )

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        views, momentum = batch[0], self.stage["teacher_momentum"][0]
        update_momentum(self.head, self.teacher_head, momentum)
        if not self.head_only:
            update_momentum(self.backbone, self.teacher, momentum)
        crops = [torch.cat(part) for part in (views[:2], views[2:]) if part]
        with torch.no_grad():
            teacher = self.teacher_head(self.features(self.teacher, crops[0]))
        student = self.head(torch.cat([self.features(self.backbone, x) for x in crops]))
        loss: Tensor = self.criterion(teacher.chunk(2), student.chunk(len(views)))
        return loss

    def on_after_backward(self) -> None:
        self.head.cancel_last_layer_gradients(self.current_epoch)
