"""The workbench's script, and the HTML that holds it together with a scene: in a notebook's output, or as a page."""

from __future__ import annotations

import base64
import gzip
import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

from tinygrad_edu.records import style
from tinygrad_edu.records.values import LEVELS

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline' blob:; style-src 'unsafe-inline'; img-src blob: data:">
<title>tinygrad-edu</title>
<body class="te-page">
<noscript>This page needs JavaScript.</noscript>
{}
</html>
"""


def _read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def packed(thing: Any) -> str:
    """A tenth of the size of its JSON, with no character that HTML could mistake."""
    text = json.dumps(thing, allow_nan=False, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), 5, mtime=0)).decode()


def _style_sheet() -> str:
    light, dark = ("".join(f"--{name}: {pair[at]};" for name, pair in style.THEME.items()) for at in (0, 1))
    in_dark_theme = 'body[data-jp-theme-light="false"] .te, body.vscode-dark .te, html[theme="dark"] .te'
    shapes = "".join(
        f".te.te text.{name}, .te.te .fill-{name} {{fill: var(--{name});}}\n"
        f".te.te .line-{name} {{stroke: var(--{name});}}\n"
        for name in style.THEME
    )
    return (
        f".te {{{light} --font: {style.FONT}; --code: {style.CODE_FONT}; color-scheme: light;}}\n"
        f"{in_dark_theme} {{{dark} color-scheme: dark;}}\n"
        f"@media (prefers-color-scheme: dark) {{.te-page .te {{{dark} color-scheme: dark;}}}}\n"
        f"{shapes}{_read('workbench.css')}"
    )


@cache
def script() -> str:
    """All the modules as one, since a notebook's output cannot fetch files beside it. So their names must not clash."""
    imports = re.compile(r'^import [^;]* from "\./(.*)";\n', re.MULTILINE)
    levels = [[level.label, *level[2:]] for level in LEVELS]
    given = {"STYLE_SHEET": _style_sheet(), "LEVELS": levels, "PAGE": _PAGE, "BOOT": _boot()}
    sources = {"given.js": "".join(f"const {name} = {json.dumps(value)};\n" for name, value in given.items())}

    def add(name: str) -> None:
        if name not in sources:
            for needed in imports.findall(source := _read(name)):
                add(needed)
            sources[name] = imports.sub("", source)

    add("main.js")
    return "".join(sources.values())


def _boot() -> str:
    return f"<script>{_read('boot.js')}</script>"


def fragment(data: str, picture: str = "") -> str:
    """`data` is packed. The picture shows where no script may run, as in a notebook that is not trusted."""
    source = base64.b64encode(picture.encode()).decode()
    image = f'<img alt="Run this cell for the workbench." src="data:image/svg+xml;base64,{source}">' if picture else ""
    return f'<div class="te-root" data-script="{_packed_script()}" data-scene="{data}">{image}</div>{_boot()}'


@cache
def _packed_script() -> str:
    return packed(script())


def page(data: str) -> str:
    return _PAGE.format(fragment(data))
