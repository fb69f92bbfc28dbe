"""Units of length, as sheets and image tags spell them."""

import re
import unicodedata

# In micrometres. Beyond these, a number has another unit or was never calibrated.
PLAUSIBLE_PIXEL_SIZES = (0.005, 50)
_LENGTHS = {
    r"[uμ]m?|microns?|mi[ck]romet(er|re)s?": 1,
    r"nm|nanomet(er|re)s?": 1e-3,
    r"mm|millimet(er|re)s?": 1e3,
    r"cm|centimet(er|re)s?": 1e4,
    r"m|met(er|re)s?": 1e6,
}
LENGTH = f"(?:{'|'.join(_LENGTHS)})"


def micrometres_in(unit: str) -> float | None:
    spelt = unicodedata.normalize("NFKC", unit).casefold().strip()
    return next((size for pattern, size in _LENGTHS.items() if re.fullmatch(pattern, spelt)), None)
