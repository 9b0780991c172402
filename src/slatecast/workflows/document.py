"""What every result can do: be saved as JSON, and drawn as a page or as charts."""

from __future__ import annotations

import html
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from slatecast.errors import InputError
from slatecast.options import File
from slatecast.output import check_writable, local, writing, writing_all

if TYPE_CHECKING:
    import altair as alt

    from slatecast.report.blocks import Page


class Document(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def _page(self) -> Page: ...

    @abstractmethod
    def _files_read(self) -> list[str]: ...

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_html(self) -> str:
        """The report: one page that needs no script and no other file."""
        from slatecast.report import drawing

        return drawing.html(self._page())

    def charts(self) -> dict[str, alt.TopLevelMixin]:
        """The report's charts by name, as Altair objects to restyle or save."""
        from slatecast.report import drawing

        return drawing.altair(self._page())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON. The file appears whole or not at all, and never replaces an input."""
        with writing(path, self._files_read()) as draft:
            draft.write_text(self.to_json() + "\n", encoding="utf-8")

    def save_report(self, path: str | os.PathLike[str], *, keep: Iterable[str] = ()) -> None:
        """Write the page, as `save` writes. Files in `keep` count as inputs too."""
        with writing(path, [*self._files_read(), *keep]) as draft:
            draft.write_text(self.to_html(), encoding="utf-8")

    def publish(self, json: File | None, report: File | None) -> None:
        """Write the JSON and the page that were asked for, or neither. `-` is standard output."""
        check_outputs(json, report)
        texts = {path: self.to_html() for path in [report] if path}
        texts |= {path: self.to_json() + "\n" for path in [json] if path and str(path) != "-"}
        if texts:
            with writing_all([*texts], self._files_read()) as drafts:
                for draft, text in zip(drafts, texts.values(), strict=True):
                    draft.write_text(text, encoding="utf-8")
        if str(json) == "-":
            print(self.to_json(), flush=True)

    def _repr_html_(self) -> str:
        # A frame, so that the page's styles and the notebook's leave each other alone.
        return (
            '<iframe sandbox title="Slatecast report" style="width:100%;height:720px;border:0" '
            f'srcdoc="{html.escape(self.to_html())}"></iframe>'
        )


def check_outputs(json: File | None, report: File | None, inputs: Iterable[str] = ()) -> None:
    """Refuse now what `publish` would refuse after a long job."""
    if report and (
        str(report) == "-" or (json and local(report).resolve() == local(json).resolve())
    ):
        raise InputError("--report needs a file of its own.\nName one, such as report.html.")
    for path in (json, report):
        if path and str(path) != "-":
            check_writable(path, inputs)
