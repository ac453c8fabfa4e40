"""What MkDocs calls. It adds the pages that are not in docs/: README, chapters, reference and source."""

import html
import re
from pathlib import Path

import chapter_pages
import reference_pages
from latex2mathml.converter import convert
from links import ROOT, Links, source_page
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

CHAPTERS = sorted(ROOT.glob("chapters/*.ipynb"))
AT_THE_ROOT = {
    ROOT / "README.md": "index.md",
    ROOT / "CONTRIBUTING.md": "contributing.md",
    ROOT / "CHANGELOG.md": "changelog.md",
}


def on_config(config: MkDocsConfig) -> None:
    sections = {name: pages for section in config.nav or () for name, pages in section.items()}
    sections["Chapters"][:] = [f"chapters/{path.stem}.md" for path in CHAPTERS]
    sections["Reference"][:] = list(reference_pages.pages())


def on_files(files: Files, config: MkDocsConfig) -> None:
    def add(uri: str, content: str | bytes) -> None:
        if old := files.get_file_from_path(uri):
            files.remove(old)
        files.append(File.generated(config, uri, content=content))

    written = {Path(file.abs_src_path): file.src_uri for file in files.documentation_pages() if file.abs_src_path}
    written |= AT_THE_ROOT
    links = Links(written | {path: f"chapters/{path.stem}.md" for path in CHAPTERS})
    for path, uri in written.items():
        add(uri, links.rewrite(path.read_text(encoding="utf-8"), path, uri))
    for path in CHAPTERS:
        run = path.match(config.extra["run_chapters"])
        for name, content in chapter_pages.files(path, run, config.extra["repository"]).items():
            add(f"chapters/{name}", content)
    for uri, text in reference_pages.pages().items():
        add(uri, text)
    for path, uri in links.sources.items():
        add(uri, source_page(path))


def on_page_content(content: str, **_: object) -> str:
    """Formulas become MathML, which a browser draws with no script."""

    def formula(found: re.Match[str]) -> str:
        return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")

    return re.sub(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', formula, content, flags=re.DOTALL)
