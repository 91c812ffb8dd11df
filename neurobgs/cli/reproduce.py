"""`neurobgs reproduce`"""

import argparse

from neurobgs.cli import masking, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("root", metavar="ROOT", help="a CDnet, DAVIS or ApolloScape folder, or part of one")
    add("-o", "--output", required=True, metavar="DIR", help="where models and tables go")
    add(
        "--per",
        choices=["video", "category"],
        help="what one model is trained on (default: a CDnet video, or all of DAVIS)",
    )
    add("--split", help="large (70%% at random, the default), small (200), or temporal:70%%")
    add("--split-seed", type=int, default=0, metavar="N")
    add("--seed", type=int, default=0, metavar="N")
    add("--steps", type=int, metavar="N", help="a short budget: train each model for N steps")
    add("--crop", type=int, metavar="PIXELS", help="train on square crops, not whole frames")
    add("--recipe", metavar="FILE.toml", help="changes to the paper's recipe")
    add("--backbone", metavar="NAME", help="use this MBS-Net backbone alone")
    add("--backbone-weights", metavar="FILE|none", help="a local file, or none to start afresh")
    add("--device", default="cpu", help="cpu (default), cuda, cuda:1, ...")
    options.add_json(parser)
    options.add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    import json
    import shlex
    from dataclasses import asdict

    from neurobgs.api.reproduce import reproduce

    result = reproduce(**masking.keywords(arguments))
    if arguments.json:
        print(json.dumps(asdict(result)))
        return
    print(result.text())
    print(f"Saved the tables and models in {arguments.output}.")
    print(f"Next: neurobgs compare {shlex.quote(arguments.root)} -m MODEL -o comparison.html")
