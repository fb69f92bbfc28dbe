"""A study of 2 arms on 3 splits, from start to exit: ours beside the peer stack, and beside its own bare passes.

python -m experiments.study_speed WORKDIR

What WORKDIR holds already is not run again.
"""

import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from experiments.common import RUN, measure_once, once, planned, publish
from urine_lab.core.memory import keep_freed_memory
from urine_lab.data.crops import WINDOW
from urine_lab.data.images import decode
from urine_lab.data.table import PARTITIONS
from urine_lab.runs.runner import Run
from urine_lab.study.plan import Plan
from urine_lab.study.session import local_slots
from urine_lab.tasks.classifier.settings import Classifier

PEER_EPOCHS = {"pollen23e": 20, "umid": 10}
STUDY = ["aug=all,none", "split.index=0,1,2", "dataset.metric=accuracy", "model.size=64"]  # the peer's size
WARMING_STEPS, TIMED_STEPS = 10, 250


def peer_command(plan: Plan, folder: Path) -> list[str]:
    """Cuts the crops into files for it, which is not timed."""
    if not (folder / "crops.csv").exists():
        crops, names = plan.data[0].samples, np.array([*PARTITIONS, "unused"])
        folder.mkdir(parents=True, exist_ok=True)
        for image, rows in crops.rows.groupby("image"):
            photo = decode(crops.root / str(image))
            for row, *window in rows[WINDOW].itertuples():
                photo.crop(window).save(folder / f"{row}.bmp")
        listed = {"file": crops.rows.index.astype(str) + ".bmp", "label": pd.factorize(crops.rows["scored"])[0]}
        splits = {f"split_{index}": names[parts] for index, parts in enumerate(plan.data[0].assignments)}
        pd.DataFrame(listed | splits).to_csv(folder / "crops.csv")
    command = [sys.executable, str(Path(__file__).with_name("study_peer.py")), "-m", f"hydra.sweep.dir={folder}/hydra"]
    return [*command, f"+folder={folder}"]


def run_peer(plan: Plan, folder: Path, length: str, arms: list[str]) -> tuple[float, pd.Series]:
    """Its seconds on 3 splits, and each arm's mean accuracy."""
    options = [length, f"+aug={','.join(arms)}", "+split=0,1,2"]
    seconds = measure_once([*peer_command(plan, folder), *options], folder / "seconds.json")
    scores = pd.read_csv(folder / "scores.csv", names=["aug", "accuracy"]).tail(3 * len(arms))
    return seconds, scores.groupby("aug")["accuracy"].mean()


def seconds_for_a_step(run: Run, device: str, threads: int) -> float:
    """Forward and backward only, on a batch that is ready."""
    settings, budget = run.task, run.job.budget
    assert isinstance(settings, Classifier) and budget
    torch.set_num_threads(threads)
    keep_freed_memory()
    network = settings.build_network(len(run.job.data.trained_classes), load=True)
    settings.freeze(network[0], settings.frozen_stride or 1)
    network.to(device)
    images = 255 * torch.rand(budget.batch_size, 3, settings.size, settings.size, device=device)
    targets, start = torch.zeros(budget.batch_size, dtype=torch.long, device=device), 0.0
    for step in range(-WARMING_STEPS, TIMED_STEPS):
        if step == 0:
            start = time.perf_counter()
        network.zero_grad()
        with torch.autocast(images.device.type, enabled=budget.precision != "32-true"):
            loss = functional.cross_entropy(network(images), targets)
        loss.backward()
    loss.item()  # waits for a GPU
    return (time.perf_counter() - start) / TIMED_STEPS


def bare_seconds(plan: Plan) -> float:
    """The steps of all runs, on as many workers as the study has, and then those of its refit."""
    slots, runs = local_slots(plan, len(plan.runs)), list(plan.runs.values())
    refit = plan.refit(plan.study.comparisons[0].arms[0], {})
    side_by_side = joblib.Parallel(len(slots))(
        joblib.delayed(seconds_for_a_step)(runs[0], slot.device, slot.threads) for slot in slots
    )
    alone = seconds_for_a_step(refit, slots[0].device, sum(slot.threads for slot in slots))
    *steps, refit_steps = (run.job.budget.steps for run in (*runs, refit) if run.job.budget)
    return sum(steps) * np.mean(side_by_side) / len(slots) + refit_steps * alone


def run_ours(workdir: Path, arguments: list[str]) -> tuple[float, pd.Series, float]:
    """Its seconds, each arm's mean accuracy, and the seconds of its bare passes."""
    workdir.mkdir(parents=True, exist_ok=True)
    seconds = measure_once([*RUN, "-m", *arguments, "study=s", f"workdir={workdir}"], workdir / "seconds.json")
    scores = pd.read_csv(workdir / "outputs/s/runs.csv").groupby("arm")["test_accuracy"].mean()
    # Kept like the study's time, since a machine's speed drifts between calls.
    return seconds, scores, once(lambda: round(bare_seconds(planned(workdir, *arguments)), 1), workdir / "bare.json")


def ours(data: str, workdir: Path, *options: str) -> dict[str, object]:
    seconds, scores, bare = run_ours(workdir, [f"dataset={data}", *STUDY, *options])
    return {"data": data, "stack": " ".join(["ours", *options]), "seconds": seconds, **scores, "bare_seconds": bare}


def peer(data: str, plan: Plan, folder: Path, name: str, length: str) -> dict[str, object]:
    seconds, scores = run_peer(plan, folder, length, ["all", "none"])
    return {"data": data, "stack": name, "seconds": seconds, **scores}


def main(workdir: Path) -> None:
    rows = []
    for data, epochs in PEER_EPOCHS.items():
        plan, folder = planned(workdir / "peer", f"dataset={data}", *STUDY), workdir / "peer" / data
        rows.append(peer(data, plan, folder, f"peer, {epochs} epochs", f"+epochs={epochs}"))
        if data == "pollen23e":
            steps = round(np.mean([run.job.budget.steps for run in plan.runs.values() if run.job.budget]))
            rows.append(
                peer(data, plan, folder.with_name("like-ours"), "peer, our network and steps", f"+steps={steps}")
            )
        rows.append(ours(data, workdir / data))
    # Our default weighs the classes alike, which costs plain accuracy where they are not.
    like_the_peer = ["model.balanced=false", f"trainer.epochs={PEER_EPOCHS['umid']}"]
    rows.append(ours("umid", workdir / "umid-like-the-peer", *like_the_peer))
    publish("study_speed", pd.DataFrame(rows).round(3))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
