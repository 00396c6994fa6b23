"""``mixing time``: a lower and an upper limit on the mixing time."""

import argparse

from engine.catalog import Entry
from engine.cli import options
from engine.estimators.mixing_time import mixing_time
from engine.support import wording

HELP = "find a range and an estimate for the mixing time"


def add_options(parser: options.Parser, entry: Entry) -> None:
    start = f"{entry.start_help}, or 'random' (default: the worst start)"
    parser.add_argument("--x0", metavar="START", help=start)
    options.add_accuracy(parser)
    options.add_effort(parser)
    options.add_outputs(parser)
    options.add_simulation(parser)


def run(args: argparse.Namespace) -> None:
    """Print the range, and save its figure if one was asked for."""
    chain = options.build_chain(args)
    result = mixing_time(
        chain,
        args.eps,
        x0=options.read_start(args, chain, args.x0),
        confidence_level=args.confidence,
        effort=args.effort,
        **options.simulation(args),
    )
    options.emit(args, str(result), wording.fields(result), result.plot)
