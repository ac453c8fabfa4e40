"""The script and the style sheet of every view, and the self-contained page that holds both."""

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
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>tinygrad-edu</title>
<style>{css}</style>
<body class="te-page">
<noscript>This page needs JavaScript.</noscript>
<script type="module">
{script}
await showPage("{data}");
</script>
</html>
"""


def _read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


@cache
def script(entry: str) -> str:
    """The module `entry` after all that it imports, as one module: a widget cannot fetch files beside it."""
    imports = re.compile(r'^import .* from "\./(.*)";\n', re.MULTILINE)
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in sources:
            for needed in imports.findall(source := _read(name)):
                add(needed)
            sources[name] = re.sub(r"^export (?!default)", "", imports.sub("", source), flags=re.MULTILINE)

    add(entry)
    return f"const LEVELS = {json.dumps([[level.label, *level[2:]] for level in LEVELS])};\n" + "".join(
        sources.values()
    )


@cache
def style_sheet() -> str:
    sheets = sorted(each.name for each in (files(__package__) / "static").iterdir() if each.name.endswith(".css"))
    light, dark = ("".join(f"--{name}: {pair[at]};" for name, pair in style.THEME.items()) for at in (0, 1))
    in_dark_theme = 'body[data-jp-theme-light="false"] .te, body.vscode-dark .te, html[theme="dark"] .te'
    shapes = "".join(
        f".te text.{name}, .te .fill-{name} {{fill: var(--{name});}} .te .line-{name} {{stroke: var(--{name});}}\n"
        for name in style.THEME
    )
    return (
        f".te {{{light} --font: {style.FONT}; --code: {style.CODE_FONT}; color-scheme: light;}}\n"
        f"{in_dark_theme} {{{dark} color-scheme: dark;}}\n"
        f"@media (prefers-color-scheme: dark) {{.te-page .te {{{dark} color-scheme: dark;}}}}\n"
        + "".join([shapes, *map(_read, sheets)])
    )


def page(answers: dict[str, Any]) -> str:
    """The answers are packed, which makes them a tenth of the size and leaves no character that HTML could mistake."""
    data = base64.b64encode(gzip.compress(json.dumps(answers, allow_nan=False).encode(), 6, mtime=0)).decode()
    return _PAGE.format(css=style_sheet(), script=script("page.js"), data=data)
