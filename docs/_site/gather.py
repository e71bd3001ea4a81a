"""Gathers the site's sources in build/manual, for Zensical to build: `make docs`.

The manual is written to be read in the repository, where a link may lead out of docs/. So each
linked file becomes a page of its own. The tables of docs/index.md become the contents.
"""

import json
import posixpath
import re
import shutil
import sys
from pathlib import Path

import reference

ROOT = Path(__file__).resolve().parents[2]
OUT = ROOT / "build/manual"
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+(?=[)#])")  # the path of one that is relative
ROW = re.compile(r"\| \[(.+?)\]\((.+?)\)")


class Site:
    def __init__(self):
        self.faults = []
        self.included = set()

    def include(self, path):
        """Add a file of the repository, and all that it links to."""
        if path in self.included:
            return
        self.included.add(path)
        source = ROOT / path
        if source.suffix == ".md" or source.is_dir():
            text = LINK.sub(lambda link: self.follow(path, link[0]), as_markdown(source))
            write(page_for(path), text.encode())
        elif path.startswith("docs/"):
            write(page_for(path), source.read_bytes())
        else:
            write(page_for(path), as_markdown(source).encode())

    def follow(self, path, link):
        """What a link in that file becomes on the site."""
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link))
        if (ROOT / target).exists():
            self.include(target)
        else:
            self.faults.append(f"{path} links to {link}, which does not exist")
        return posixpath.relpath(page_for(target), posixpath.dirname(page_for(path)) or ".")


def page_for(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def as_markdown(source):
    title = f"# `{source.relative_to(ROOT).as_posix()}`\n\n"
    if source.is_dir():
        names = sorted(each.name for each in source.glob("*.py"))
        return title + "".join(f"- [`{name}`]({source.name}/{name})\n" for name in names)
    text = source.read_text(encoding="utf-8")
    return text if source.suffix == ".md" else f"{title}````{source.suffix[1:]}\n{text}````\n"


def write(page, data):
    (path := OUT / "docs" / page).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def contents():
    """The index's groups of pages: {heading: {page: title}}."""
    return {
        group.partition("\n")[0]: {
            page_for(posixpath.normpath(f"docs/{path}")): title
            for title, path in ROW.findall(group)
        }
        for group in as_markdown(ROOT / "docs/index.md").split("\n## ")[1:]
    }


def main():
    shutil.rmtree(OUT, ignore_errors=True)
    site, groups, api = Site(), contents(), [{"The public API": "api.md"}]
    site.include("docs/index.md")
    for page in sorted(ROOT.glob("docs/*.md")):
        if page.stem != "index" and not any(page.name in pages for pages in groups.values()):
            site.faults.append(f"docs/{page.name} is in none of the index's tables")
    for page, (title, text) in reference.pages().items():
        write(page, text.encode())
        api.append({title: page})
    nav = [{"replicast": "index.md"}] + [
        {heading: [{title: api if page == "api.md" else page} for page, title in pages.items()]}
        for heading, pages in groups.items()
    ]
    settings = Path(__file__).with_name("mkdocs.yml").read_text(encoding="utf-8")
    (OUT / "mkdocs.yml").write_text(f"{settings}\nnav: {json.dumps(nav)}\n", encoding="utf-8")
    return "\n".join(site.faults) or 0


if __name__ == "__main__":
    sys.exit(main())
