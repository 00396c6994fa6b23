"""Every benchmark, by name. The suite, the target table and the comparison all read this.

Jobs use only the engine's public names, so that they run on other revisions too.
"""

from benchmarks import calls, groups, overheads, peers, rivals, samplers

TARGETED = rivals.JOBS | groups.JOBS | samplers.JOBS | peers.JOBS | overheads.JOBS
JOBS = TARGETED | calls.JOBS

# What `make compare` times by default: a job for each scheme, and then for each public call.
COMPARED = (
    "core: hypercube 1000",  # Jumps
    "core: ising",  # SiteScan
    "core: coloring petersen",  # Scattered
    "core: systematic colors",  # Sweeps
    "core: systematic spins",  # Sliced
    "fresh: reserve 7-regular",  # Reserve
    "varied: worst start hubs",  # Pooled
    "scope: metropolis, bounding",  # Bounding
    "other: matchings cubic",  # SiteScan, on sets of edges
    "models: potts q=3",  # SiteScan, with Gumbel-max draws
    "models: swendsen-wang, critical",  # Clusters
    "default: maximal dense 50",  # Pairs
    "default: race dense 50",  # Race
    "custom: random to top",  # Custom
    "custom: exclusion",  # Keyed
    "sample: matchings, slides",  # Slides
    "mixing_time: ising, small",
    "mixing_time: ising, large",
    "mixing_time: ising, 1e5 vertices",
    "relaxation_time: ising, large",
    "lower_bound: ising, large",
    "contraction: metropolis, large",
    "count: colorings, small",
    "unbiased: pumps",
    "wasserstein_bound: matrix, large",
    "exact: mixing_time, large",
    "command: bound matrix, large",
)
