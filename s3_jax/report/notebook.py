"""Displays report.html in a notebook."""

import html
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Report:
    """The path of report.html, which a notebook displays as an iframe."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        # Inline, because the browser cannot reach the files of a remote kernel.
        page = html.escape(self.path.read_text(encoding="utf-8"))
        return f'<iframe title="Report" width="100%" height="900" srcdoc="{page}"></iframe>'
