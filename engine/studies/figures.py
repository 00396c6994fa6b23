"""A sweep's figures, as PDF and PNG, and a caption for each."""

import io
from collections.abc import Iterator

from engine.studies import drawing
from engine.studies.curves import curves, rescaled
from engine.studies.points import Point
from engine.studies.scaling import scaling

_DRAWINGS = {"curves": curves, "scaling": scaling, "rescaled": rescaled}
_DOTS_AN_INCH = 300


def names(sweep: int) -> list[str]:
    """The files that a sweep's figures may take."""
    images = [f"{kind}.{suffix}" for kind in _DRAWINGS for suffix in ("png", "pdf")]
    return [f"plots/sweep-{sweep}-{name}" for name in (*images, "captions.txt")]


def render(points: list[Point]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each file that one sweep has something to show in."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    first = points[0].case
    assumed = first.chain.caveat_of(first.chain.couplings[0])
    caveat = assumed and f" Bounds hold {assumed}."
    captions = []
    for kind, draw in _DRAWINGS.items():
        images = {}
        with rc_context(drawing.STYLE):
            figure = Figure(layout="constrained")
            if caption := draw(figure, points):
                captions.append(f"{kind}: {drawing.title(points)}. {caption}{caveat}\n")
                for suffix in "png", "pdf":
                    images[suffix] = io.BytesIO()
                    figure.savefig(images[suffix], format=suffix, dpi=_DOTS_AN_INCH)
        for suffix, image in images.items():
            yield f"plots/sweep-{first.sweep}-{kind}.{suffix}", image.getvalue()
    if captions:
        text = "\n".join(captions).encode(errors="backslashreplace")
        yield f"plots/sweep-{first.sweep}-captions.txt", text
