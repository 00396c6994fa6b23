"""``mixing sample``: draw states and print them as CSV."""

import argparse
import sys

from engine.catalog import Entry
from engine.cli import options
from engine.estimators.sample import sample
from engine.runtime.seeds import seed_from
from engine.support.files import write_rows

HELP = "draw exact samples from the stationary law, a state a line"


def add_options(parser: options.Parser, entry: Entry) -> None:
    draws = "how many (default: %(default)s)"
    parser.add_argument("-n", "--draws", type=options.positive, default=1, metavar="N", help=draws)
    approximate = "approximate draws: the states after this many steps"
    parser.add_argument("--steps", type=options.positive, metavar="T", help=approximate)
    start = f"where those steps begin: {entry.start_help} (default: random)"
    parser.add_argument("--x0", metavar="START", help=start)
    options.add_outputs(parser, plot=False)
    options.add_simulation(parser)


def run(args: argparse.Namespace) -> None:
    """Print the draws, and on stderr what they are."""
    chain = options.build_chain(args)
    args.seed = seed_from(args.seed)
    x0 = options.read_start(args, chain, args.x0)
    states = sample(chain, args.draws, steps=args.steps, x0=x0, **options.simulation(args))
    if args.json:
        about = {"chain": repr(chain), "exact": args.steps is None, "steps": args.steps}
        options.emit(args, "", {**about, "seed": args.seed, "samples": states.tolist()})
        return
    kind = "exact draws" if args.steps is None else f"states after {args.steps:,} {chain.unit}"
    print(f"{args.draws:,} {kind} of {chain!r}, from seed {args.seed}", file=sys.stderr)
    write_rows(sys.stdout, (row.tolist() for row in states.reshape(args.draws, -1)))
