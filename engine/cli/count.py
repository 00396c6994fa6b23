"""``mixing count``: the number of matchings, proper colorings or independent sets."""

import argparse

import engine
from engine.cli import options
from engine.support import wording

_HELP = "count matchings, proper colorings or independent sets"


def register(commands: argparse._SubParsersAction) -> None:
    """Add this subcommand to `commands`."""
    command = commands.add_parser("count", help=_HELP, description=_HELP)
    command.set_defaults(run=run)
    for parser, _ in options.chain_parsers(command):
        parser.add_argument(
            "--rel-error",
            type=options.fraction,
            default=0.1,
            metavar="R",
            help="the relative error to allow (default: %(default)s)",
        )
        options.add_confidence(parser)
        options.add_outputs(parser, plot=False)
        options.add_simulation(parser)


def run(args: argparse.Namespace) -> None:
    """Print the count and its interval."""
    chain, simulation = options.build_chain(args), options.simulation(args)
    result = engine.count(chain, args.rel_error, confidence_level=args.confidence, **simulation)
    options.emit(args, str(result), wording.fields(result))
