"""`neurobgs energy`"""

import argparse

from neurobgs.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a video, a folder of frames or a benchmark's folder")
    options.add_model(parser)
    parser.add_argument("-o", "--output", metavar="REPORT.html", help="write a page, CSV and JSON")
    parser.add_argument("--frames", type=int, metavar="N", help="only the first N of each video")
    parser.add_argument("--fps", type=float, help="add milliwatts at this frame rate")
    parser.add_argument("--costs", metavar="FILE.toml", help="a cost table (default: 45 nm CMOS)")
    options.add_size(parser)
    options.add_overwrite(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from neurobgs.api.energy_report import energy_report
    from neurobgs.report.terminal import as_json, energy_text

    report = energy_report(
        arguments.source,
        arguments.model,
        output=arguments.output,
        frames=arguments.frames,
        fps=arguments.fps,
        costs=arguments.costs,
        size=arguments.size,
        overwrite=arguments.overwrite,
    )
    if arguments.json:
        print(as_json(report))
        return
    print(energy_text(report))
    if arguments.output:
        print(f"\nOpen {arguments.output}. Next, `neurobgs compare` sets accuracy beside energy.")
    else:
        print("\nNext, add -o report.html for charts, heat maps and figures for sizing hardware.")
