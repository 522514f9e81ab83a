"""The check that an alignment has something to change. It needs no torch, so plans make it too."""

from datamodules.errors import UserError


def require_adaptable(alignment: str, features_can_move: bool) -> None:
    if alignment in ("dann", "bsp", "coral") and not features_can_move:
        raise UserError(
            f"With a frozen backbone and no bottleneck, {alignment} has no features to adapt. "
            "Set dann.bottleneck=256, or dann.trainable to all or a number of last blocks."
        )
