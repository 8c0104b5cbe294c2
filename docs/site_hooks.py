"""Gives the site the repository's own layout, so that one link works in both."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[1]
PAGES = ("*.md", "docs/**/*.md")
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")
SHOWN_AS_IS = (".png", ".svg", ".json")


def _linked(page: str) -> list[str]:
    prose = re.sub(r"```.*?```", "", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL)
    return [_resolved(page, link) for link in LINK.findall(prose)]


def _resolved(page: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def _is_source(path: str) -> bool:
    return (ROOT / path).exists() and not path.endswith((".md", *SHOWN_AS_IS))


def _listing(path: str) -> str:
    given = ROOT / path
    files = sorted(filter(Path.is_file, given.iterdir())) if given.is_dir() else [given]
    shown = (f"`````{f.suffix[1:]} title={f.name!r}\n{f.read_text(encoding='utf-8')}\n`````" for f in files)
    return "\n\n".join(["---\nsearch: {exclude: true}\n---", f"# `{path}`", *shown])


def on_files(files: Files, config) -> Files:
    """The pages, and whatever they link to. A linked source file or folder gets a page of its own."""
    kept = Files([file for file in files if file.src_dir != config.docs_dir])
    pending = [path.relative_to(ROOT).as_posix() for pattern in PAGES for path in ROOT.glob(pattern)]
    listed, seen = set(pending), set()
    while pending:
        if (path := pending.pop()) in seen or not (ROOT / path).exists():
            continue
        seen.add(path)
        if _is_source(path):
            file = File.generated(config, f"{path}.md", content=_listing(path))
        else:
            file = File(path, str(ROOT), config.site_dir, config.use_directory_urls)
            pending += _linked(path) if path.endswith(".md") else []
        file.inclusion = InclusionLevel.INCLUDED if path in listed else InclusionLevel.NOT_IN_NAV
        kept.append(file)
    return kept


def on_page_markdown(markdown: str, page, **_) -> str:
    def to_page(link: re.Match) -> str:
        return link[0] + ".md" * _is_source(_resolved(page.file.src_uri, link[1]))

    return LINK.sub(to_page, markdown)
