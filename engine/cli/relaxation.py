"""``mixing relaxation``: limits on one over the spectral gap, and an estimate."""

import argparse

from engine.catalog import Entry
from engine.cli import options
from engine.estimators.relaxation_time import relaxation_time
from engine.support import wording

HELP = "find a range and an estimate for the relaxation time of a reversible chain"


def add_options(parser: options.Parser, entry: Entry) -> None:
    options.add_confidence(parser)
    options.add_effort(parser)
    options.add_outputs(parser, plot=False)
    options.add_simulation(parser)


def run(args: argparse.Namespace) -> None:
    """Print the range."""
    result = relaxation_time(
        options.build_chain(args),
        confidence_level=args.confidence,
        effort=args.effort,
        **options.simulation(args),
    )
    options.emit(args, str(result), wording.fields(result))
