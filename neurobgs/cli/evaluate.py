"""`neurobgs evaluate`"""

import argparse
import shlex

from neurobgs.cli import masking, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a video, a folder of frames or a benchmark")
    method = parser.add_mutually_exclusive_group()
    options.add_model(method)
    method.add_argument("--masks", metavar="DIR", help="score these masks instead of a model")
    options.add_labels(parser)
    add("--split", help="leave out the frames that `train --split` would train on")
    add("--split-seed", type=int, default=0, metavar="N")
    add("--include-trained", action="store_true", help="score the model's training frames too")
    add("--csv", metavar="FILE", help="also write the scores here")
    options.add_json(parser)
    options.add_overwrite(parser)
    masking.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    import json
    from dataclasses import asdict

    from neurobgs.api.evaluate import evaluate
    from neurobgs.evaluation.tables import text_table

    result = evaluate(**masking.keywords(arguments))
    if arguments.json:
        print(json.dumps(asdict(result)))
        return
    header, rows = result.table()
    print(text_table(header, rows[:1] if len(result.videos) == 1 else rows))
    if result.frames_left_out:
        print(f"Left out {result.frames_left_out:,} training frames.")
    step = ["neurobgs", "compare", arguments.source, "-o", "comparison.html"]
    if arguments.masks:
        step += ["--masks", f"masks={arguments.masks}"]
    for option, value in (("-m", arguments.model), ("--labels", arguments.labels)):
        step += [option, value] if value else []
    print(f"Next: {shlex.join(step)}")
