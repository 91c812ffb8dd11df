"""Short runs of MBS-Net's default recipe on CamVid, with another loss or upsampling.

python benchmarks/mbs_ablations.py CAMVID [--share 0.08] [--seed 0]
"""

import argparse
import tempfile
from pathlib import Path

import neurobgs
from neurobgs.evaluation.tables import text_table
from neurobgs.training.recipe import preset_table

FOCAL = {"focal": 1.0, "focal_foreground": 0.75, "focal_gamma": 1.0, "dice": 0.0}
VARIANTS = {
    "focal, bilinear": {"loss": FOCAL},
    "cross-entropy, bilinear": {"loss": FOCAL | {"focal_gamma": 0.0}},
    "focal, deconvolution": {"loss": FOCAL, "network": {"upsampling": "deconvolution"}},
    "the default loss, bilinear": {},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("--share", type=float, default=0.08, help="of the recipe's steps")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    phases = [
        phase | {"steps": round(phase["steps"] * arguments.share)}
        for phase in preset_table("mbs", "lean")["phases"]
    ]
    rows = []
    for name, changes in VARIANTS.items():
        with tempfile.TemporaryDirectory() as folder:
            run = neurobgs.train(
                arguments.camvid,
                Path(folder, "model.h5"),
                arch="mbs",
                recipe=changes | {"phases": phases},
                seed=arguments.seed,
            )
        scores = neurobgs.evaluate(arguments.camvid / "val", run.model)
        rows.append([name, run.steps, scores.foreground_iou, scores.background_iou])
    print(text_table(["Variant", "Steps", "Fg IoU", "Bg IoU"], rows))


if __name__ == "__main__":
    main()
