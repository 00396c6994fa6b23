"""The version of each scheme's random streams.

A change that gives a seed other runs, in a scheme or in one of its rules, raises that scheme's
number. Saved results name the schemes that they used, and only those versions can extend them.
"""

from typing import Any

WORDS = "words"  # the random bits of starts, which no scheme draws
VERSIONS = {
    WORDS: 2,
    "SiteScan": 2,
    "Sweeps": 2,
    "Sliced": 1,
    "Group": 1,
    "Scattered": 2,
    "Slides": 2,
    "Bounding": 2,
    "Reserve": 2,
    "Pooled": 1,
    "Forest": 1,
    "LookBack": 1,
    "Jumps": 2,
    "Pairs": 2,
    "Race": 2,
    "Custom": 2,
    "Keyed": 1,
    "Plain": 1,
    "Clusters": 1,
}


def name_of(scheme: Any) -> str:
    """The name under which a scheme's streams are versioned: that of its class or a base."""
    return next(kind.__name__ for kind in type(scheme).__mro__ if kind.__name__ in VERSIONS)
