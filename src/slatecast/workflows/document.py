"""What every result can do: be saved as JSON, and drawn as a page or as charts."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable
from dataclasses import asdict
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, cast

from slatecast.errors import InputError
from slatecast.options import File
from slatecast.output import FileKind, Output, pipe, writing, writing_all

if TYPE_CHECKING:
    import altair as alt

    from slatecast.report.blocks import Page

SCHEMA = 1
_REPORT = FileKind.beginning("a Slatecast report", rb"\s*<!doctype html>.*Slatecast</title>")


def json_kind(name: str, key: str) -> FileKind:
    """`key` tells it from other documents."""
    start = FileKind.beginning(name, rb'\s*\{\s*"schema"')  # or a large log would be parsed
    return FileKind(
        name, lambda path: start.recognises(path) and key in json.loads(path.read_bytes())
    )


class Document:
    """The base of a dataclass that can be saved as JSON, or drawn as a page."""

    #: What its JSON may replace.
    KIND: ClassVar[FileKind]
    #: The module of `report` that makes a page of its JSON. A job with no page does not load it.
    _LAYOUT: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(cast(Any, self))}

    def _page(self) -> Page:
        return cast("Page", import_module(f"slatecast.report.{self._LAYOUT}").page(self.to_dict()))

    def _files_read(self) -> list[str]:
        return list(vars(self)["inputs"])

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_html(self) -> str:
        """The report: one page that needs no script and no other file."""
        from slatecast.report import web_page

        return web_page.html(self._page())

    def charts(self) -> dict[str, alt.TopLevelMixin]:
        """The report's charts by name, as Altair objects to restyle or save."""
        from slatecast.report import web_page

        return web_page.altair(self._page())

    def save(self, path: File) -> None:
        """Write the JSON. It appears whole or not at all, and replaces only an earlier one."""
        with writing(path, self._files_read(), self.KIND) as draft:
            draft.write_text(self.to_json() + "\n", encoding="utf-8")

    def save_report(self, path: File, *, keep: Iterable[str] = ()) -> None:
        """Write the page, as `save` writes. Files in `keep` count as inputs too."""
        with writing(path, [*self._files_read(), *keep], _REPORT) as draft:
            draft.write_text(self.to_html(), encoding="utf-8")

    @classmethod
    def outputs(cls, json: File | None, report: File | None) -> list[Output]:
        """The files that `--json` and `--report` name."""
        if str(report) == "-":
            raise InputError("--report needs a file of its own.\nName one, such as report.html.")
        named = (json, cls.KIND), (report, _REPORT)
        return [(path, kind) for path, kind in named if path and str(path) != "-"]

    def publish(self, json: File | None, report: File | None) -> None:
        """Write the JSON and the page that were asked for, or neither. `-` is standard output."""
        outputs = self.outputs(json, report)
        with writing_all(outputs, self._files_read()) as drafts:
            for draft, (_, kind) in zip(drafts, outputs, strict=True):
                text = self.to_html() if kind is _REPORT else self.to_json() + "\n"
                draft.write_text(text, encoding="utf-8")
        if str(json) == "-":
            pipe(self.to_json())

    def _repr_html_(self) -> str:
        # A frame, so that the page's styles and the notebook's leave each other alone.
        return (
            '<iframe sandbox title="Slatecast report" style="width:100%;height:720px;border:0" '
            f'srcdoc="{html.escape(self.to_html())}"></iframe>'
        )
