"""Writes slides as SVG, PNG or PDF."""

from __future__ import annotations

import importlib.util
import io
from collections.abc import Sequence
from pathlib import Path

from tinygrad_edu.serialization.files import write_report, write_whole

PICTURES = (".svg", ".png", ".pdf")


def write_slides(path: Path, slides: Sequence[str]) -> None:
    """Only a PDF can hold more than one."""
    if (suffix := path.suffix.lower()) == ".svg":
        return write_report(path, slides[0])
    if not all(map(importlib.util.find_spec, ("vl_convert", "pypdf"))):
        raise ImportError('PNG and PDF need an extra. Run: pip install "tinygrad-edu[slides]". SVG needs none.')
    import vl_convert
    from pypdf import PdfWriter

    if suffix == ".png":
        return write_whole(path, [vl_convert.svg_to_png(slides[0], scale=2)])
    handout, file = PdfWriter(), io.BytesIO()
    for slide in slides:
        handout.append(io.BytesIO(vl_convert.svg_to_pdf(slide)))
    handout.write(file)
    return write_whole(path, [file.getvalue()])
