"""Sphinx's settings, for `make docs`. The pages are plain Markdown, which a git host shows too.

The site's source is the whole repository, so that pages can link to the changelog and the examples.
"""

import re
from pathlib import Path

project = html_title = "wheelcron"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "examples/*/README.md"]
exclude_patterns = [".*", "benchmarks", "build", "src", "tests"]
myst_heading_anchors = 3
smartquotes = False
highlight_language = "none"
html_theme = "furo"
html_copy_source = html_show_copyright = html_use_index = False

_EXAMPLES = sorted(Path(__file__).parents[1].glob("examples/*/README.md"))


def _add_navigation(app, page, source):
    """The README's tables of pages are the sidebar too. A page that is in none fails the build."""
    if page != root_doc:
        return
    lists = re.findall(r"^### ([^\n]+)\n(.*?)(?=^#)", source[0], re.MULTILINE | re.DOTALL)
    trees = {title: re.findall(r"\]\(([^)#]+\.md)\)", text) for title, text in lists}
    trees["Examples"] = [f"examples/{path.parent.name}/README.md" for path in _EXAMPLES]
    for title, pages in trees.items():
        lines = ["", "```{toctree}", ":hidden:", f":caption: {title}", "", *pages, "```", ""]
        source[0] += "\n".join(lines)


def setup(app):
    app.connect("source-read", _add_navigation)
