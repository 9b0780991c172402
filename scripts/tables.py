"""Copies a study's Markdown tables into a page: python scripts/tables.py PAGE FOLDER

In the page, a line `<!-- NAME.md -->` and a blank one stand above each table.
"""

import re
import sys
from pathlib import Path

page, folder = map(Path, sys.argv[1:])
text = re.sub(
    r"^(<!-- (\S+\.md) -->\n\n)(\|.*\n)*",
    lambda found: found[1] + (folder / found[2]).read_text(encoding="utf-8"),
    page.read_text(encoding="utf-8"),
    flags=re.MULTILINE,
)
page.write_text(text, encoding="utf-8")
