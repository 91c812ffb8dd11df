"""The `neurobgs` command. Each verb's module has `add_arguments(parser)` and `run(arguments)`."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from neurobgs.errors import UserError

VERBS = {
    "demo": "train, convert, segment and report on a generated clip",
    "train": "train a model on footage",
    "segment": "write masks, or a video with the masks drawn on it",
    "evaluate": "score a model or a folder of masks against labels",
    "energy": "count spike rates and energy on real frames",
    "compare": "run models and other methods side by side",
    "convert": "export a model, or turn an ANN into a spiking one",
    "info": "describe a model or footage",
    "reproduce": "run a paper's protocol on a benchmark",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="neurobgs", description="Background subtraction with spiking neural networks."
    )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, summary in VERBS.items():
        subparser = verbs.add_parser(name, help=summary, description=summary)
        if argv[:1] == [name]:
            verb = import_module(f"neurobgs.cli.{name}")
            verb.add_arguments(subparser)
    arguments = parser.parse_args(argv)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    log, handler = logging.getLogger("neurobgs"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        verb.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`; the flush at exit must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except UserError as error:
        print(f"neurobgs {arguments.verb}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"neurobgs {arguments.verb}: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return 0
