"""Turn positions in compiled text into positions in the user's files."""

import os
from pathlib import Path

from kprobe.judge.remote import Builds
from kprobe.model.extension import Place, Source
from kprobe.source.locate import entry_point, locate


class Places:
    def __init__(self, shown_path: str, path: Path, text: str) -> None:
        self._shown_path, self._path, self._text = shown_path, path, text
        self.builds: list[Builds] = []

    def find(self, place: Place | None, python_line: int | None) -> tuple[str, int, int]:
        """Falls back on `ModelNew.forward`."""
        source = next((source for source in self._sources() if place and source.unit == place.unit), None)
        if place and source and source.path:
            return self._shown(source.path), place.line, place.column
        if place and source and (found := locate(self._shown_path, self._text, source.text, place.line, place.column)):
            return self._shown_path, *found
        lines = self._text.split("\n")
        if python_line and 1 <= python_line <= len(lines):
            line = lines[python_line - 1]
            return self._shown_path, python_line, len(line) - len(line.lstrip()) + 1
        return self._shown_path, *entry_point(self._text)

    def files(self) -> dict[str, str]:
        siblings = {self._shown(source.path): source.text for source in self._sources() if source.path}
        return {**siblings, self._shown_path: self._text}

    def _sources(self) -> list[Source]:
        return [source for builds in self.builds for request, _ in builds for source in request.sources]

    def _shown(self, path: str) -> str:
        """Spelled from the same starting point as the candidate's own path."""
        return os.path.normpath(Path(self._shown_path).parent / os.path.relpath(path, self._path.parent))
