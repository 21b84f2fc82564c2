"""Turn a plot into an image that a page can hold."""

import base64
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

DPI = 130
MAX_PIXELS = 2200
MAX_PNG_BYTES = 250_000
PAGE_DPI = 82


@dataclass(frozen=True)
class Picture:
    caption: str
    address: str
    width: int
    height: int

    @classmethod
    def of(cls, caption: str, draw: Callable[[], Any]) -> Picture:
        """`draw` gives Axes or a Figure, as the `pl` functions do."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL import Image

        with _borrowed_pyplot():
            figure = draw().figure
            inches = figure.get_size_inches()
            canvas = FigureCanvasAgg(figure)  # savefig would draw it twice.
            figure.set_dpi(min(DPI, MAX_PIXELS / inches.max()))
            buffer, size = canvas.print_to_buffer()
        pixels = Image.frombytes("RGBA", size, buffer).convert("RGB")
        kind, file = "png", io.BytesIO()
        pixels.save(file, kind)
        if file.tell() > MAX_PNG_BYTES:  # Tissue and clouds of points are several times smaller so.
            kind, file = "jpeg", io.BytesIO()
            pixels.save(file, kind, quality=80, subsampling=0)
        address = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
        return cls(caption, address, int(inches[0] * PAGE_DPI), int(inches[1] * PAGE_DPI))


@contextmanager
def _borrowed_pyplot() -> Iterator[None]:
    """Draw in the default style, show nothing, and leave the user's figures as they were."""
    import matplotlib.pyplot as plt

    theirs = set(plt.get_fignums())
    current = plt.gcf() if theirs else None
    with plt.ioff(), plt.style.context("default"), plt.rc_context({"figure.max_open_warning": 0}):
        try:
            yield
        finally:
            for number in set(plt.get_fignums()) - theirs:
                plt.close(number)
            if current is not None and plt.gcf() is not current:
                plt.figure(current)
