"""Trains the built-in model, on generated scenes alone: `python -m neurobgs.training.builtin`."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import trange

from neurobgs.arrays import Picture, Planes
from neurobgs.datasets.clip import IGNORE
from neurobgs.datasets.scenes.scene import Scene
from neurobgs.frontend import retina
from neurobgs.frontend.background.estimator import CHANGES
from neurobgs.frontend.host import Host
from neurobgs.model import Model, Preprocessing
from neurobgs.modelfile import BUILTIN_PATH, save_model
from neurobgs.sections import parse
from neurobgs.training import driver
from neurobgs.training.examples import Examples
from neurobgs.training.recipe import PRESETS, read_table
from neurobgs.training.saen import Recipe, Trainee

SCENES = 3000
SCENE_SIZE = 128, 160
BUSY_EXAMPLES, PLAIN_EXAMPLES = 4, 3
"""Kept from each scene: frames with passers-by added, and frames as they come."""
VISIBLE = 0.15
"""The least local change by which an object can be seen, as a share of the scene's contrast."""


def generated_examples(preprocessing: Preprocessing, scenes: int, seed: int) -> Examples:
    """Watch each scene with the real estimator, so that the planes hold its real mistakes."""
    examples, kept = Examples.empty(preprocessing)
    names = tuple(dict.fromkeys((*kept.planes, *retina.SOURCES)))
    for number in trange(scenes, desc="generating", unit="scene", disable=None, leave=False):
        rng = np.random.default_rng([seed, number])
        host = Host(Preprocessing(names, SCENE_SIZE), fps=rng.choice([5, 8, 12]))
        for planes, label in _watched(rng, host):
            examples.planes.append(planes[: len(kept.planes)].copy())
            examples.labels.append(_fair(label, dict(zip(names, planes, strict=True))))
    return examples


def _watched(rng: np.random.Generator, host: Host) -> Iterator[tuple[Planes, Picture]]:
    frames = int(rng.integers(24, 56))
    scene = Scene(rng, SCENE_SIZE, frames)
    times = 3 * rng.permutation(range(1, frames // 3))
    busy, plain = times[:BUSY_EXAMPLES], times[BUSY_EXAMPLES:][:PLAIN_EXAMPLES]
    for time in range(max(*busy, *plain) + 1):
        # Passers-by come a frame early, as what lasts one frame is rain. Nothing is learnt of them.
        is_busy = time in busy or time + 1 in busy
        image, label = scene.frame(time, busy=is_busy)
        planes = host.planes(image, learning_rate=0 if is_busy else -1)
        if time in busy or time in plain:
            yield planes, label


def _fair(label: Picture, planes: dict[str, Planes]) -> Picture:
    """Ignore foreground with no change near it: guessing at that would teach false alarms."""
    # On water no single pixel surprises, but an object still shifts the local average.
    shifts = [np.abs(cv2.blur(planes[name].astype(np.float32), (7, 7))) for name in CHANGES]
    shifted = np.maximum.reduce(shifts) > VISIBLE * planes["contrast"] + planes["deviation"] / 8
    seen = (shifted | (planes["surprise"] > 63)).view(np.uint8) & label
    return np.where(label > cv2.dilate(seen, np.ones((17, 17))), np.uint8(IGNORE), label)


def train_builtin(recipe: Recipe, examples: Examples, seed: int) -> Model:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        trainee = Trainee("saen", recipe, examples, None)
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
