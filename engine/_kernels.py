"""Makes the folder kernels/ the package `engine._kernels`, in a checkout.

The wheel holds that folder here in place of this file, so it claims only the name `engine`.
"""

from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "kernels")]
