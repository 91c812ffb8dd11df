"""Options that several verbs share."""

import argparse


def add_model(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("-m", "--model", help="a model file (default: the built-in model)")


def add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--labels", metavar="PATH", help="masks or polygons for some of the frames")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def add_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size",
        type=size,
        metavar="N|HxW",
        help="working size: the shorter side at most N, or exactly H by W",
    )


def size(text: str) -> int | tuple[int, int]:
    height, by, width = text.lower().replace("×", "x").partition("x")
    return (int(height), int(width)) if by else int(height)
