"""The files of a data folder, without what systems, editors and Urine Lab itself leave there."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from urine_lab.core.errors import counted, printable, some
from urine_lab.core.outputs import is_own_file, is_own_folder
from urine_lab.data.notes import Note

_OTHER_PICTURES = (".avif", ".czi", ".dcm", ".dng", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".lif", ".nd2", ".svs")


@dataclass
class Listing:
    """Paths below the folder."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    own: list[str] = field(default_factory=list)  # files and folders that Urine Lab wrote
    unreadable: dict[str, str] = field(default_factory=dict)  # with the cause

    @property
    def other_pictures(self) -> list[str]:
        return [name for name in self.files if name.lower().endswith(_OTHER_PICTURES)]

    def notes(self) -> list[Note]:
        notes = []
        if names := self.other_pictures:
            text = f"Left out {counted(len(names), 'picture')} in formats that are not read: {some(names, 3)}."
            notes.append(Note(f"{text} Save them as PNG or TIFF.", "unreadable"))
        if self.own:
            notes.append(Note(f"Skipped Urine Lab's own output, which is never data: {some(self.own)}."))
        return notes


def list_folder(root: Path) -> Listing:
    listing = Listing()

    def visit(folder: Path, prefix: str, above: frozenset[str]) -> None:
        if (real := os.path.realpath(folder)) in above:
            return  # a link back to a folder that is being listed
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            name, is_folder = prefix + entry.name, entry.is_dir()
            if entry.name.startswith((".", "~$", "__MACOSX")) or entry.name.lower() in ("thumbs.db", "desktop.ini"):
                continue
            if printable(name) != name:
                listing.unreadable[printable(name)] = "its name is not UTF-8; rename it"
            elif not (is_folder or entry.is_file()):
                listing.unreadable[name] = "a broken link, or no regular file"
            elif not os.access(entry, os.R_OK):
                listing.unreadable[name] = "no permission to read it"
            elif (is_own_folder if is_folder else is_own_file)(Path(entry)):
                listing.own.append(name + "/" if is_folder else name)
            elif is_folder:
                listing.folders.append(name)
                visit(Path(entry), f"{name}/", above | {real})
            else:
                listing.files.append(name)

    visit(root, "", frozenset())
    listing.files.sort()
    return listing
