"""``mixing sample``: draw states and print them as CSV."""

import argparse
import sys

import engine
from engine.cli import options
from engine.runtime.seeds import seed_from
from engine.support.files import write_rows

_HELP = "draw exact samples from the stationary law, a state a line"


def register(commands: argparse._SubParsersAction) -> None:
    """Add this subcommand to `commands`."""
    command = commands.add_parser("sample", help=_HELP, description=_HELP)
    command.set_defaults(run=run)
    for parser, entry in options.chain_parsers(command):
        parser.add_argument(
            "-n",
            "--draws",
            type=options.positive,
            default=1,
            metavar="N",
            help="how many (default: %(default)s)",
        )
        approximate = "approximate draws: the states after this many steps"
        parser.add_argument("--steps", type=options.positive, metavar="T", help=approximate)
        start = f"where those steps begin: {entry.start_help} (default: random)"
        parser.add_argument("--x0", metavar="START", help=start)
        options.add_outputs(parser, plot=False)
        options.add_simulation(parser)


def run(args: argparse.Namespace) -> None:
    """Print the draws, and on stderr what they are."""
    chain, args.seed = options.build_chain(args), seed_from(args.seed)
    x0 = options.read_start(args, chain, args.x0)
    states = engine.sample(chain, args.draws, steps=args.steps, x0=x0, **options.simulation(args))
    if args.json:
        about = {"chain": repr(chain), "exact": args.steps is None, "steps": args.steps}
        options.emit(args, "", {**about, "seed": args.seed, "samples": states.tolist()})
        return
    kind = "exact draws" if args.steps is None else f"states after {args.steps:,} {chain.unit}"
    print(f"{args.draws:,} {kind} of {chain!r}, from seed {args.seed}", file=sys.stderr)
    write_rows(sys.stdout, (row.tolist() for row in states.reshape(args.draws, -1)))
