"""The manual as a site. The README is its home page, and the README's table is its navigation."""

import re
import shutil
from pathlib import Path

from pygments.lexers import TextLexer
from typer.main import get_command
from typer.testing import CliRunner

import slatecast
from slatecast import cli

project, release = "Slatecast", slatecast.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md"]
exclude_patterns = [".*", "site"]
myst_heading_anchors = 4
# Flags start with two hyphens, which must not become a dash.
smartquotes = False
default_role = "code"
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "BaseException, object",
    "member-order": "bysource",
    # Shared between layers, and not meant for users.
    "exclude-members": "basis, build, coefficients, fold_of, folds, names, score, "
    "KIND, outputs, publish, resting_on",
}
maximum_signature_line_length = 80
html_theme = "furo"
html_extra_path = ["../src/slatecast/result.schema.json"]
html_show_copyright = html_show_sourcelink = html_copy_source = False


def navigation(readme):
    for topic, links in re.findall(r"^\| (.+?) \| (.*\]\(.*) \|$", readme, re.MULTILINE):
        pages = "\n".join(re.findall(r"\]\((.+?)\.md\)", links))
        yield f"```{{toctree}}\n:hidden:\n:caption: {topic}\n\n{pages}\n```"


def commands(group, words=()):
    for name, command in getattr(group, "commands", {}).items():
        asked = [*words, name]
        shown = CliRunner().invoke(
            cli.app, [*asked, "--help"], prog_name="slatecast", catch_exceptions=False
        )
        yield f"## `{' '.join(asked)}`\n\n```text\n{shown.output}```"
        yield from commands(command, asked)


def names():
    for name in sorted(slatecast.__all__, key=lambda name: (name[0].isupper(), name)):
        directive = f"autofunction:: slatecast.{name}"
        if isinstance(getattr(slatecast, name), type):
            directive = f"autoclass:: slatecast.{name}()"
        yield f"```{{eval-rst}}\n.. {directive}\n```"


def generate(app, page, source):
    """Appends what comes from the code, so that the pages themselves stay plain Markdown."""
    parts = {
        "README": navigation(source[0]),
        "docs/commands": commands(get_command(cli.app)),
        "docs/api": names(),
    }
    source[0] = "\n\n".join([source[0], *parts.get(page, ())])


def describe(app, kind, name, thing, options, lines):
    # A dataclass with no docstring gets its signature as one.
    if kind == "class" and lines and lines[0].startswith(f"{thing.__name__}("):
        lines.clear()


def index(app, error):
    if not error:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", generate)
    app.connect("autodoc-process-docstring", describe)
    app.connect("build-finished", index)
