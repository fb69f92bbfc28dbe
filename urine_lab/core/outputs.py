"""The files that commands write into `--out`. Only these are ever replaced, and they are never read as data."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from urine_lab.core.errors import UserError, some
from urine_lab.core.storage import digest, file_digest, write_text

MARK_FILE = ".urine-lab.json"
# The photos that a page shows. The note in their folder is no hidden file, so that a copy of the folder has it too.
PHOTO_FOLDER, PHOTO_FOLDER_NOTE = "report_photos", "written-by-urine-lab.txt"
_OF_A_FILE = (".csv", ".xlsx", ".html", ".docx", ".tex", ".pdf")
_TITLES = {"predict": "Predictions", "evaluate": "Evaluation on ", "audit": "Audit of ", "validate": "Agreement with "}
# How each command's files begin. By this they are known when copied, and in a folder that has no mark.
_BEGINNINGS = {
    "compare": {
        "scores.csv": r"study,arm,metric,test,low,high,",
        "differences.csv": r"study,against,arm,paired,",
        "settings.csv": r"kind,setting,",
    },
    "predict": {
        "particles.csv": r"image,specimen,label,score,.*flag",
        "specimens.csv": r"specimen,label,(fields,total|total,share)",
        "to_label.csv": r"image,specimen,particles\r?\n",
        "prediction.json": r"\{\s+format_version: \d+,\s+predicted_by:",
    },
    "evaluate": {
        "metrics.csv": r"site,images,groups,",
        "per_class.csv": r"class,(ap50|recall),low,high,",
        "per_site.csv": r"site,class,(ap50|recall),low,high,",
        "confusion.csv": r"class,as ",
        "specimens.csv": r"specimen,class,true,predicted,right",
        "predictions.csv": r"image,(label,score,.*,outcome|xmin,.*,label,predicted,score,flag)",
    },
    "audit": {
        "audit.json": r"\{\s+images: \d+,\s+groups: \d+,\s+level:",
        "groups.csv": r"\(group\)",
        "images.csv": r"image,group,images_in_group",
        "doubtful_labels.csv": r"image,xmin,.*,likelier,chance_of_label|\n\Z",
        "missing_boxes.csv": r"image,xmin,.*,may_be,chance_of_a_particle",
    },
    "validate": {
        "agreement.csv": r"label,unit,specimens,patients,bias,",
        "pairs.csv": r"specimen,patient,label,manual,predicted,difference",
        "grade_agreement.csv": r"label,manual_grade,predicted_grade,specimens",
        "agreement.svg": r"<\?xml[^>]*>\s+<!DOCTYPE svg",
    },
}
_OF_A_RUN = r"crop,image,xmin,.*,partition,label,predicted|photo,image,partition,label,class,|image,.*group,.*split_\d"
_ANY_BEGINNING = re.compile("|".join([_OF_A_RUN, *(text for files in _BEGINNINGS.values() for text in files.values())]))


class Mark(BaseModel):
    command: str
    source: str = ""  # a digest of the path that was read
    files: dict[str, list[str]] = {}  # the digests that each may have


def read_mark(folder: Path) -> Mark | None:
    with suppress(OSError, ValidationError):
        return Mark.model_validate_json((folder / MARK_FILE).read_bytes())
    return None


def _beginning(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(1000).decode("utf-8-sig", "replace").replace('"', "")


def is_own_file(path: Path) -> bool:
    """Whether a command wrote it. A `particles.csv` that a person has saved since holds that person's labels."""
    if path.suffix.lower() not in (".csv", ".json", ".html") or not path.is_file():
        return False
    beginning = _beginning(path)
    if path.name == "particles.csv" and (mark := read_mark(path.parent)) and path.name in mark.files:
        return file_digest(path) in mark.files[path.name]
    return "· Urine Lab</title>" in beginning or bool(_ANY_BEGINNING.match(re.sub("[;\t]", ",", beginning)))


def is_own_folder(folder: Path) -> bool:
    """Whether it is a study, a model bundle, an MLflow store or a page's photos."""
    if (folder / PHOTO_FOLDER_NOTE).is_file():
        return True
    if folder.name == "mlruns":
        return any((folder / name).exists() for name in ("mlflow.db", "schema.lock", "mirrored"))
    stored = (folder / name for name in ("study.json", "bundle.json"))
    return any(path.is_file() and "format_version" in _beginning(path)[:30] for path in stored)


class Output:
    """A command's `--out`. It is refused at once if it holds a file that would be replaced and is not the command's."""

    def __init__(self, folder: Path, command: str, source: Path | None = None) -> None:
        self.folder, self._command, self._source = folder, command, _source_of(source)
        self._names = self._usual_names()
        self._refuse_other_files()

    def _usual_names(self) -> list[str]:
        return ["report.html", *_BEGINNINGS[self._command]]

    def _refuse_other_files(self) -> None:
        if self.folder.exists() and not self.folder.is_dir():
            raise UserError(f"{self.folder} is a file. Give a folder for --out.")
        if self.folder.suffix.lower() in _OF_A_FILE and not self.folder.exists():
            raise UserError(f"--out takes a folder, and {self.folder} looks like a file. Leave its ending out.")
        present = [name for name in self._names if os.path.lexists(self.folder / name)]
        if others := [*(name for name in present if not self._wrote(name)), *self._other_files_among_photos()]:
            raise UserError(
                f"{self.folder} holds other results or files, which would be overwritten: {some(others)}. "
                f"`{self._command}` did not write them, or they were edited since. Move them, or give another --out."
            )
        # A folder has one mark, so the other command could never replace its files again.
        mark = read_mark(self.folder)
        if mark and mark.command != self._command and any((self.folder / name).exists() for name in mark.files):
            raise UserError(f"{self.folder} holds the results of `{mark.command}`. Give another --out.")

    def _other_files_among_photos(self) -> list[str]:
        photos = self.folder / PHOTO_FOLDER
        if self._command not in ("predict", "audit") or not os.path.lexists(photos):
            return []
        if photos.is_symlink() or not photos.is_dir():
            return [PHOTO_FOLDER]
        ours = rf"\d+\.jpg|{PHOTO_FOLDER_NOTE}|\.DS_Store|Thumbs\.db" if is_own_folder(photos) else ""
        return [f"{PHOTO_FOLDER}/{name}" for name in sorted(os.listdir(photos)) if not re.fullmatch(ours, name)]

    def _wrote(self, name: str) -> bool:
        path, page = self.folder / name, self.folder / "report.html"
        if path.is_symlink() or not path.is_file():
            return False
        if mark := read_mark(self.folder):
            return mark.command == self._command and file_digest(path) in mark.files.get(name, ())
        if self._command not in _TITLES:
            return False
        title = f"<title>{_TITLES[self._command]}.*· Urine Lab</title>"
        if not (page.is_file() and re.search(title, _beginning(page))):
            return False
        # A spreadsheet that saves the file again ends its lines otherwise.
        beginning = _beginning(path)
        return path == page or ("\r" not in beginning and bool(re.match(_BEGINNINGS[self._command][name], beginning)))

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch folder. Its files replace the earlier ones only once all of them are written."""
        self.folder.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(".partial", ".", self.folder))
        try:
            yield scratch
            self._note_names(scratch)
            self._refuse_other_files()
            before = {name: [file_digest(self.folder / name)] for name in self._names if (self.folder / name).exists()}
            after = {name: [file_digest(scratch / name)] for name in self._names if (scratch / name).exists()}
            # A kill between two files leaves some of each.
            self._mark({name: before.get(name, []) + after.get(name, []) for name in before | after})
            for name in before.keys() - after.keys():
                (self.folder / name).unlink()
            self._move_in(scratch)
            self._mark(after)
        finally:
            shutil.rmtree(scratch)

    def _note_names(self, scratch: Path) -> None:
        """For commands whose files are known only once they are written."""

    def _move_in(self, scratch: Path) -> None:
        for path in list(scratch.iterdir()):
            if path.name == PHOTO_FOLDER and (self.folder / PHOTO_FOLDER).exists():
                (self.folder / PHOTO_FOLDER).replace(scratch / "earlier photos")
            path.replace(self.folder / path.name)

    def _mark(self, files: dict[str, list[str]]) -> None:
        mark = Mark(command=self._command, source=self._source, files=files)
        write_text(self.folder / MARK_FILE, json.dumps(mark.model_dump(), indent=1))


class PaperOutput(Output):
    """Its files depend on the studies, and lie in subfolders to which users may add their own."""

    def _usual_names(self) -> list[str]:
        mark = read_mark(self.folder)
        written = mark.files if mark and mark.command == self._command else ()
        inside = (name for name in written if not Path(name).anchor and ".." not in name)
        return sorted({"methods.md", "paper.docx", *inside})

    def _note_names(self, scratch: Path) -> None:
        self._names = sorted({*self._names, *_files_in(scratch)})

    def _move_in(self, scratch: Path) -> None:
        for name in _files_in(scratch):
            (self.folder / name).parent.mkdir(exist_ok=True)
            shutil.move(scratch / name, self.folder / name)


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _source_of(path: Path | None) -> str:
    return digest(str(path.resolve())) if path else ""


def free_folder(candidates: Sequence[Path], source: Path) -> Path:
    """The candidate that holds earlier results for this source, or else the first that holds none for another."""
    owners = [mark.source if (mark := read_mark(folder)) else None for folder in candidates]
    wanted = _source_of(source) if _source_of(source) in owners else None
    return candidates[owners.index(wanted) if wanted in owners else -1]
