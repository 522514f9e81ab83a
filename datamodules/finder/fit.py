"""How the shipped weights are made: `python -m datamodules.finder.fit ISIC_2017_FOLDER OUT_FILE`.

It learns from the training images' masks, reads no diagnosis, and reports on the validation masks.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor
from torchvision.ops import box_iou, masks_to_boxes

from datamodules.finder.network import SIDE, Finder, extent, squeezed
from datamodules.identity import file_digest
from datamodules.images import open_image
from datamodules.views import colour, draws

STEPS, BATCH = 1800, 32


def pairs(root: Path, part: str, apart_from: Sequence[str] = ()) -> Tensor:
    """uint8 (N, 4, SIDE, SIDE): the colours and the mask, less files that are in other parts."""
    others = (root / f"ISIC-2017_{other}_Data" for other in apart_from)
    repeated = {file_digest(image) for folder in others for image in folder.glob("*.jpg")}
    found = []
    for mask in sorted(root.glob(f"ISIC-2017_{part}_Part1_GroundTruth/*_segmentation.png")):
        image = root / f"ISIC-2017_{part}_Data" / mask.name.replace("_segmentation.png", ".jpg")
        if file_digest(image) not in repeated:
            found.append(torch.cat([squeezed(open_image(image)), squeezed(open_image(mask))[:1]]))
    return torch.stack(found)


def varied(batch: Tensor) -> tuple[Tensor, Tensor]:
    """Images and masks as other clinics might take them: turned, zoomed, tinted, with a rim."""
    count, generator = len(batch), torch.default_generator
    angle = draws.uniform(0, 2 * torch.pi, (count,), generator)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    zoom = draws.uniform(0.55, 1.05, (count, 1, 1), generator)
    zoom = zoom * draws.uniform(0.85, 1.15, (count, 1, 2), generator)
    shift = draws.uniform(-0.2, 0.2, (count, 2, 1), generator)
    grid = F.affine_grid(torch.cat([turn * zoom, shift], 2), list(batch.shape), align_corners=False)
    moved = F.grid_sample(batch / 255, grid, padding_mode="border", align_corners=False)
    tinted = moved[:, :3] * draws.uniform(0.85, 1.15, (count, 3, 1, 1), generator)
    images = colour.jitter_(tinted, draws.Jitter([0.25, 0.4, 0.4, 0.05])(count, generator))
    offsets = torch.linspace(-1, 1, SIDE)
    rim = draws.uniform(0.7, 2.5, (count, 1, 1, 1), generator)  # beyond 1.42 there is none
    sharpness = draws.uniform(5, 40, (count, 1, 1, 1), generator)
    lit = ((rim - torch.hypot(offsets[:, None], offsets)) * sharpness).clamp(0, 1)
    return images * lit, F.avg_pool2d(moved[:, 3:] * (lit > 0.3), 4)[:, 0]


def fit(train: Tensor) -> Finder:
    finder = Finder()
    optimiser = torch.optim.AdamW(finder.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, STEPS, pct_start=0.1)
    for _ in range(STEPS):
        images, masks = varied(train[torch.randint(len(train), (BATCH,))])
        logits = finder(images)
        marked = logits.sigmoid()
        dice = (2 * (marked * masks).sum((1, 2)) + 1) / ((marked + masks).sum((1, 2)) + 1)
        optimiser.zero_grad()
        (F.binary_cross_entropy_with_logits(logits, masks) - dice.mean()).backward()
        optimiser.step()
        schedule.step()
    return finder.eval()


@torch.no_grad()
def overlap(finder: Finder, known: Tensor) -> Tensor:
    """For each of the `pairs`, the IoU of the box that is found and the mask's."""
    true = (masks_to_boxes(known[:, 3] > 127) + torch.tensor([0, 0, 1, 1])) / SIDE
    found: Tensor = box_iou(extent(finder(known[:, :3] / 255)), true).diagonal()
    return found


def main(root: Path, out: Path) -> None:
    torch.manual_seed(0)
    train = pairs(root, "Training", apart_from=["Validation", "Test_v2"])
    finder, val = fit(train).half(), pairs(root, "Validation")
    save_file(finder.state_dict(), out)
    found = overlap(finder.float(), val)
    print(f"Learnt from {len(train)} masks.")
    print(f"Box IoU on {len(val)} images: mean {found.mean():.3f}, median {found.median():.3f}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
