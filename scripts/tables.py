"""Puts measured tables into docs/evidence.md: python scripts/tables.py NAME [FILE...]

The Markdown tables in the files, or else on standard input, replace those under the page's line
`<!-- NAME -->`.
"""

import fileinput
import re
import sys
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "evidence.md"
TABLE = r"(?:^\|.*\n)+"


def filled(page, name, output):
    tables = re.findall(TABLE, output, re.MULTILINE)
    block = re.search(rf"^<!-- {re.escape(name)} -->\n((?:\n{TABLE})*)", page, re.MULTILINE)
    if not block:
        sys.exit(f"{PAGE} has no line <!-- {name} -->.")
    if not tables:
        sys.exit("The input has no Markdown table.")
    return page[: block.start(1)] + "".join(f"\n{each}" for each in tables) + page[block.end() :]


if __name__ == "__main__":
    with fileinput.input(sys.argv[2:], encoding="utf-8") as lines:
        output = "".join("\n" * lines.isfirstline() + line for line in lines)
    PAGE.write_text(filled(PAGE.read_text("utf-8"), sys.argv[1], output), "utf-8")
