"""Losses on the foreground's log-odds, with ignored pixels left out."""

import torch
from torch import Tensor

from neurobgs.datasets.clip import IGNORE
from neurobgs.training.recipe import Loss

CERTAIN = 20.0


def batch_log_odds(logits: Tensor) -> Tensor:
    """Logits [N, 1 or 2, H, W] to the foreground's log-odds [N, H, W]."""
    logits = logits.float()
    return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits.squeeze(1)


def segmentation_loss(logits: Tensor, labels: Tensor, terms: Loss) -> Tensor:
    """`labels` [N, H, W] holds 0, 1 and IGNORE. Cross-entropy is the two-class NLL."""
    log_odds = batch_log_odds(logits)
    scored, target = (labels != IGNORE).float(), (labels == 1).float()
    # Past CERTAIN the loss is nothing, and its denormal gradients would slow every later product.
    wrongness = (log_odds * (1 - 2 * target)).clamp(min=-CERTAIN)
    surprise = (wrongness - wrongness.sigmoid().log()) * scored  # Softplus, at ten times the speed.
    pixels = scored.sum().clamp(min=1)
    loss = terms.cross_entropy * surprise.sum() / pixels
    if terms.focal:
        weight = torch.where(labels == 1, terms.focal_foreground, 1 - terms.focal_foreground)
        doubt = (-torch.expm1(-surprise)).clamp(min=1e-12) ** terms.focal_gamma
        loss = loss + terms.focal * (weight * doubt * surprise).sum() / pixels
    if terms.dice:
        found = torch.sigmoid(log_odds.clamp(-CERTAIN, CERTAIN)) * scored
        overlap = (2 * (found * target).sum() + 1) / (found.sum() + target.sum() + 1)
        loss = loss + terms.dice * (1 - overlap)
    return loss
