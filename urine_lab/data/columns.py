"""What a column's header means."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

from urine_lab.data.units import LENGTH, micrometres_in

_CODE = r"(?:id|uid|identifier|no|n|nr|num|number|nummer|code|ref|reference|key)"
_ID = rf"(?:{_CODE}|name)"
# For each role, its usual headers without spaces and signs. A later pattern counts where no header fits an earlier one.
_HEADERS = {
    "file": (
        r"(image|img|photo|picture)?file(name|path)?|(image|img|photo|picture)(name|path)?|path",
        r"(image|img)id",
    ),
    "label": (r"(label|class)(name)?",),
    "category": (r"(category|type|species)(name)?",),
    "partition": (r"partition|split|subset",),
    "patient": (
        rf"patient(en)?{_CODE}?|{_CODE}patient",
        rf"(pat|subject|participant|person|donor){_CODE}?|pt{_CODE}|pid|mrn|medicalrecord{_CODE}",
        r"(patient|subject|participant|donor)name",
    ),
    "specimen": (rf"specimen{_ID}?|{_ID}specimen", rf"(urine)?(sample|accession){_ID}?|{_ID}sample|spec{_ID}"),
    "site": (r"site(id|name|no)?", r"(cent(er|re)|hospital|institution|laboratory)(name)?"),
    "pixel_size": (r"pixel(size|width|spacing)|mpp",),
    "empty": (r"empty",),
    "xmin": (r"xmin|minx|x1|bx|xtl|left|bbox(x|xmin|left)",),
    "ymin": (r"ymin|miny|y1|by|ytl|top|bbox(y|ymin|top)",),
    "xmax": (r"xmax|maxx|x2|xbr|right|bboxxmax",),
    "ymax": (r"ymax|maxy|y2|ybr|bottom|bboxymax",),
    "x_center": (r"xcent(er|re)|cent(er|re)x|cx|xc",),
    "y_center": (r"ycent(er|re)|cent(er|re)y|cy|yc",),
    "width": (r"bb?ox(w|width)", r"w|width"),
    "height": (r"bb?ox(h|height)", r"h|height"),
    "image_width": (r"(image|img)width",),
    "image_height": (r"(image|img)height",),
    "angle": (r"angle|rotation|theta",),
    "per_field": (r"(manual|mean)?(counts?|cells|particles)?perfield", r"(manual|mean)?(counts?|cells|particles)field"),
    "per_hpf": (r"(manual|mean)?(counts?|cells|particles)?perhpf", r"(manual|mean)?(counts?|cells|particles)hpf"),
}
NAMEABLE = [role for role in _HEADERS if role not in ("category", "angle")]
_PER_PIXEL = rf"({LENGTH}) (?:per )?(?:px|pix|pixels?)"
_PIXELS_PER = rf"(?:px|pix|pixels?) (?:per )?({LENGTH})"
# Things that have ids, but are no patient and no specimen
_OTHER_THINGS = re.compile(
    r"image|img|photo|picture|file|field|fov|hpf|frame|page|row|line|box|object|particle|cell|region|roi|annotation|"
    r"class|label|categor|annotator|labell?er|reader|operator|"
    r"technician|camera|objective|magnif|microscope|device|site|^number of"
)
_PEOPLE_AND_SAMPLES = r"pt|nhs|uhid|case|visit|slide|tube|barcode|encounter|admission|surname|initials|animal|proband"
_PATIENTS = (
    r"pa[ctz]ient|specimen|sample|subject|donor|probe|muestra|chantillon|amostra|campione|hasta|пациент|患者|病人|환자"
)


def words_of(header: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header)).replace("#", " no ")
    return re.findall(r"[^\W_]+", spaced.casefold())


def key_of(header: str) -> str:
    return "".join(words_of(header))


def _without_remarks(header: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]", " ", header)


@lru_cache(maxsize=4096)
def role_of(header: str) -> tuple[str, int]:
    """Its role, and how far down the list of usual headers it is. An unknown header is its own role."""
    plain, whole = (" ".join(words_of(text)) for text in (_without_remarks(header), header))
    if re.fullmatch(rf"(resolution |scale |calibration )?({_PER_PIXEL}|{_PIXELS_PER})", whole):
        return "pixel_size", 0
    plain = re.sub(rf" (in )?({_PER_PIXEL}|{_PIXELS_PER}|{LENGTH}|px|pixels)$", "", plain)
    key = re.sub(r"(?<=^pixelsize)[uμn]m$", "", plain.replace(" ", ""))
    for role, patterns in _HEADERS.items():
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, key):
                return role, rank
    return key, 0


def checked_roles(columns: Mapping[str, str | None] | None) -> dict[str, str | None] | None:
    """The user's roles for headers. Any usual header will do as a role's name."""
    roles = {header: role_of(role)[0] if role else None for header, role in (columns or {}).items()}
    if unknown := [role for role in roles.values() if role and role not in NAMEABLE]:
        raise ValueError(f"a column cannot be '{unknown[0]}'; choose from {', '.join(NAMEABLE)}")
    return roles or None


def pixel_size_unit(text: str) -> tuple[float, bool] | None:
    """The micrometres in the unit that a header or a cell names, and whether it counts pixels per length instead."""
    words = " ".join(words_of(text))
    for pattern, inverse in ((_PER_PIXEL, False), (_PIXELS_PER, True), (f"({LENGTH})", False)):
        if found := re.search(rf"(?:^| |(?<=size)){pattern}(?: |$)", words):
            return micrometres_in(found[1]) or 1, inverse
    return None


def remark_in(header: str) -> str:
    """What stands in brackets, such as a unit."""
    return "".join(re.findall(r"[(\[](.*)[)\]]", header)).strip()


def looks_like_id(header: str) -> bool:
    """Whether it may name a patient or a specimen."""
    words = words_of(_without_remarks(header))
    if role_of(header)[0] in ("patient", "specimen"):
        return True
    if not words or _OTHER_THINGS.search(" ".join(words)):
        return False
    key, ends = "".join(words), (words[0], words[-1])
    named = re.fullmatch(rf"({_PEOPLE_AND_SAMPLES}|\w?({_PATIENTS})(e|en|in|s)?){_ID}?", key)
    return bool(named or any(re.fullmatch(_ID, word) and word != "n" for word in ends) or key.endswith("nummer"))


def holds_codes(header: str, cells: Iterable[str]) -> bool:
    """Whether the cells look like ids, such as A17 or 40012, under a header that says nothing against it."""
    coded = all(re.fullmatch(r"[^\W\d]+[-_/ ]?\d[\w/-]*|\d{5,}", cell) for cell in cells)
    return coded and not _OTHER_THINGS.search(key_of(header)) and "date" not in key_of(header)


def is_counter(header: str) -> bool:
    """Whether it may just number the rows."""
    return bool(re.fullmatch(rf"(s|sl|serial)?{_CODE}", key_of(header)))
