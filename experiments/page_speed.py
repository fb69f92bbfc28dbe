"""What its page adds to `predict` on 1,000 photos, and how long the page takes to open.

python -m experiments.page_speed WORKDIR

It uses the detector of experiments.detector_optics, and needs Chromium.
"""

import shutil
import sys
import time
from itertools import cycle
from pathlib import Path

import pandas as pd
from playwright.sync_api import sync_playwright

from experiments.common import configured, measure, publish
from urine_lab.data.locate import locate
from urine_lab.data.source import Source

PHOTOS, FIELDS = 1000, 10


def main(workdir: Path) -> None:
    umid = locate(Source(**configured("dataset=umid")["dataset"]), workdir, workdir / ".cache")
    photos, out = workdir / "page-photos", workdir / "page"
    for number, path in zip(range(PHOTOS), cycle(sorted(umid.glob("images/*.jpg")))):
        (folder := photos / f"S{number // FIELDS}").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / f"{number}.jpg")
    command = [sys.executable, "-m", "urine_lab", "predict", str(workdir / "outputs/optics"), str(photos)]
    row = {"photos": PHOTOS, "without_out": measure(command).seconds}
    row["with_out"] = measure([*command, "--out", str(out)]).seconds
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        page.goto((out / "report.html").as_uri())
        page.select_option("#specimen", index=50)
        page.wait_for_selector("#viewer svg")
        row["open_and_choose_a_specimen"] = round(time.perf_counter() - start, 2)
    publish("page_speed", pd.DataFrame([row]))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
