"""One pixel size for each photo, from what the user says and what the files' tags say."""

import pandas as pd

from urine_lab.core.errors import counted, some
from urine_lab.data.notes import Note


def settle_pixel_sizes(tagged: pd.Series, given: pd.Series, notes: list[Note], *, for_all: bool = True) -> pd.Series:
    """The user's word counts first. With `for_all`, tags count only if every photo then has a pixel size."""
    if len(differing := tagged.index[(given / tagged - 1).abs() > 0.02]):
        first = differing[0]
        text = (
            f"The pixel size that you gave differs from the file's own tags for {counted(len(differing), 'photo')}, "
            f"such as {first} ({given[first]:g} µm given, {tagged[first]:g} µm in the file). Yours is used."
        )
        notes.append(Note(text, "size", differing))
    sizes = given.fillna(tagged)
    if not len(taken := sizes[given.isna()].dropna()):
        return given
    if for_all and len(lacking := sizes.index[sizes.isna()]):
        text = (
            f"Ignored the pixel size in the tags of {counted(len(taken), 'photo')}, since {some(lacking, 3)} have none."
        )
        notes.append(Note(f"{text} Give it for all in the metadata sheet.", "size"))
        return given
    values = some(f"{size:g} µm" for size in sorted(taken.unique()))
    notes.append(Note(f"Took the pixel size of {counted(len(taken), 'photo')} from their tags: {values}."))
    return sizes
