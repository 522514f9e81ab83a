"""One round of active adversarial domain adaptation (Su et al., 2020)."""

from lightning_modules.components.optimisers import warm_cosine
from lightning_modules.dann import DANN


class AADA(DANN):
    """Goes on from an adapted model, now that some target images have labels.

    Those join the labelled side, for the classifier and the discriminator alike: see
    `AdaptationDataModule`. With `alignment="none"` it is the paper's plain fine-tuning.
    """

    def strength(self) -> float:
        """The discriminator comes trained, so its signal needs no ramp."""
        return self.alignment_weight

    def lr_factor(self) -> float:
        """Down to zero, so that a round's score does not hang on its last few batches."""
        steps = int(self.trainer.estimated_stepping_batches)
        return warm_cosine(self.global_step, steps, steps // 10)
