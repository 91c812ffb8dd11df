"""Trains the built-in model, on generated scenes alone: `python -m neurobgs.training.builtin`."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from neurobgs.datasets.scenes.scene import Scene
from neurobgs.inference.background_pixels import SURPRISING
from neurobgs.inference.host import Host
from neurobgs.model import Model, Preprocessing
from neurobgs.modelfile import BUILTIN_PATH, save_model
from neurobgs.training import driver
from neurobgs.training.examples import Examples
from neurobgs.training.losses import margin, segmentation_loss
from neurobgs.training.recipe import PRESETS, parse, read_table
from neurobgs.training.saen import Recipe, Trainee

SCENES = 4500
SCENE_SIZE = 128, 128
EXAMPLES_PER_SCENE = 5
BUSY_PRICE = 0.05
"""What a spike costs where there is an object or a change, as a share of its price elsewhere."""
SMALL_AREA = 150
FPS = 5
"""The background learns from every frame at this rate, so no frame is made in vain."""


def generated_examples(preprocessing: Preprocessing, scenes: int, seed: int) -> Examples:
    """Watch each scene with the real estimator, so that the planes hold its real mistakes."""
    examples = Examples()
    for number in trange(scenes, desc="generating", unit="scene", disable=None, leave=False):
        rng = np.random.default_rng([seed, number])
        frames = int(rng.integers(9, 28))
        scene, host = Scene(rng, SCENE_SIZE, frames), Host(preprocessing, fps=FPS)
        kept = {
            frames - 1,
            *rng.choice(range(3, frames - 1), EXAMPLES_PER_SCENE - 1, replace=False),
        }
        for time in range(frames):
            image, label = scene.frame(time, busy=time in kept)
            planes = host.planes(image, learning_rate=0 if time in kept else -1)
            if time in kept:
                examples.planes.append(planes.copy())
                examples.labels.append(label)
    return examples


class QuietTrainee(Trainee):
    """Learns to be silent where nothing happens: that is most of a real frame, and of its time."""

    def __init__(self, recipe: Recipe, examples: Examples) -> None:
        super().__init__("saen", recipe, examples, None)
        self.surprise = recipe.input.planes.index("surprise")
        # Silence starts out meaning background.
        for name, parameter in self.network.named_parameters():
            if name.endswith("norm.bias") or name == "readout.conv.bias":
                nn.init.constant_(parameter, -0.7 if "readout" in name else -0.2)

    def forward(self, rng: np.random.Generator) -> Tensor:
        planes, labels = self.crops.draw(rng)
        output, terms = self.network.run(planes), self.recipe.loss
        cell = self.recipe.topology.multiple
        events = torch.stack([planes[:, self.surprise] > SURPRISING, labels == 1], 1).float()
        busy = (functional.avg_pool2d(events, cell).amax(1) > 0.1).float()
        prices = terms.spikes * torch.lerp(torch.tensor(1.0), torch.tensor(BUSY_PRICE), busy)
        loss = segmentation_loss(output.logits, labels, terms)
        # Dice for each crop as well, or small objects would count for nothing beside large ones.
        found, wanted = torch.sigmoid(margin(output.logits)), labels.float()
        wrong, total = (found - wanted).abs().sum((1, 2)), (found + wanted).sum((1, 2))
        loss = loss + terms.dice * (wrong / (total + SMALL_AREA)).mean()
        for counts in output.counts.values():
            spikes = counts.sum(1).float().unflatten(2, (busy.shape[2], -1))
            spikes = spikes.unflatten(1, (busy.shape[1], -1)).sum((2, 4))
            loss = loss + (spikes * prices).sum() / labels.numel()
        return loss


def train_builtin(recipe: Recipe, examples: Examples, seed: int) -> Model:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        trainee = QuietTrainee(recipe, examples)
    driver.fit(trainee, seed)
    model = trainee.to_model(seed)
    # The graph is exact; the float weights only start further training, and halve the file.
    halved = {
        name: array.astype(np.float16) for name, array in model.weights.items() if array.ndim == 4
    }
    return replace(model, weights=model.weights | halved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=BUILTIN_PATH)
    parser.add_argument("--recipe", type=Path, default=PRESETS / "builtin.toml")
    parser.add_argument("--scenes", type=int, default=SCENES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    recipe = parse(read_table(options.recipe), Recipe, options.recipe)
    examples = generated_examples(recipe.input, options.scenes, options.seed)
    save_model(train_builtin(recipe, examples, options.seed), options.output)
    print(f"Saved {options.output}.")


if __name__ == "__main__":
    main()
