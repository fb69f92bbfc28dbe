"""What a study leaves on disk: its plan, and a record of each run.

These formats are promises. A change that old files do not fit needs a new version and a migration.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from urine_lab.core.storage import write_text
from urine_lab.core.terminal import say
from urine_lab.core.versioned import DamagedError, Versioned
from urine_lab.data.samples import Unit
from urine_lab.metrics.classification import weighted_accuracy

STUDY_FILE = "study.json"
RECORD_FILE = "record.json"
PREDICTIONS_FILE = "predictions.csv"
MANIFEST_FILE = "bundle.json"
TRIALS_FILE = "trials.json"

Status = Literal["finished", "failed", "pruned"]


class Stored(Versioned):
    if_damaged = "Run the study's command again, which mends it."

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1))


class Record(Stored):
    """Written last into a run's folder, so that a folder without it counts for nothing."""

    id: str
    status: Status
    started: float
    seconds: float
    identity: dict[str, Any]  # what the id is the digest of
    environment: dict[str, str] = {}
    error: str = ""
    metrics: dict[str, float | None] = {}
    per_class: dict[str, dict[str, dict[str, float | None]]] = {}  # by partition, figure and class
    curves: dict[str, list[tuple[int, float]]] = {}
    kept_share: float = 1  # of the steps, after which it had the weights that it kept
    temperature: float = 1
    thresholds: dict[str, float] = {}  # a detector's
    trusted_score: float | None = None  # from which a detector's boxes are mostly right
    confusion: list[list[int]] = []  # a detector's on the test photos, with the background last
    predictions_bytes: int | None = None
    candidates: list[dict[str, Any]] = []  # that model=auto has tried, each with its scores and whether it is `kept`


class Arm(BaseModel):
    name: str
    values: dict[str, Any]  # the swept settings
    reference: str  # the arm that it is compared with
    config: dict[str, Any]
    runs: dict[int, str]  # the run's id for each split
    replicates: dict[int, dict[int, str]] = {}  # the same for each further seed
    training_groups: float | None = None  # on average over the splits
    screen: str | None = None  # the baseline of the screen that it belongs to
    crossed: dict[str, Any] = {}  # the swept settings that all arms of that screen share
    levels: dict[str, bool] = {}  # which of that screen's factors it uses
    # What that screen recommends: from all validation data, or in each split from that split's alone
    role: Literal["recommended", "by_split"] | None = None
    split_configs: dict[int, dict[str, Any]] = {}  # in place of `config`, where each split has its own

    @property
    def train_share(self) -> float:
        return self.config.get("split", {}).get("train_share", 1)

    def ids(self, split: int) -> list[str]:
        """Of its runs on this split, seed by seed."""
        return [runs[split] for runs in (self.runs, *self.replicates.values())]

    @property
    def all_ids(self) -> list[str]:
        return [run_id for split in self.runs for run_id in self.ids(split)]


class Comparison(BaseModel):
    """Arms that share their data and splits, and so can be compared. The first is the baseline."""

    title: str
    dataset: str
    root: str
    data_digest: str
    synthetic: bool
    protocol: str  # a sentence on how the data was split
    level: str
    leaky: bool
    folds: bool  # whether the splits test every crop once
    caveat: str | None
    notes: list[str]
    metric: str
    classes: list[str]
    prevalence: dict[str, float] | None
    arms: list[Arm]
    unit: Unit = "crop"
    winner: str | None = None  # the arm that a search has chosen

    @property
    def splits(self) -> list[int]:
        return sorted(self.arms[0].runs)

    def metrics_of(self, record: Record) -> dict[str, float | None]:
        """A run's metrics. Prevalence weights are added here, so that changing them trains nothing again."""
        metrics = dict(record.metrics)
        if self.prevalence:
            for partition, figures in record.per_class.items():
                metrics[f"{partition}_weighted_accuracy"] = weighted_accuracy(figures["recall"], self.prevalence)
        return metrics

    def marks(self) -> dict[str, str | bool]:
        """What every result must say about itself."""
        return {
            "dataset": self.dataset,
            "split_level": self.level,
            "leaky": self.leaky,
            "synthetic": self.synthetic,
        }


class Entry(NamedTuple):
    comparison: Comparison
    arm: Arm
    split: int
    run_id: str
    name: str
    seed: int | None  # None where the arm has only one

    @property
    def config(self) -> dict[str, Any]:
        config = self.arm.split_configs.get(self.split, self.arm.config)
        seed = {} if self.seed is None else {"seed": self.seed}
        return config | {"split": config["split"] | {"index": self.split}} | seed


class Study(Stored):
    id: str
    name: str
    command: str
    comparisons: list[Comparison]
    search: dict[str, Any] | None = None  # the sampler, the pruner and the like; searches up to 0.4.0 lack it

    @property
    def title(self) -> str:
        """Its name in MLflow and Optuna. With the id in it, changed settings never land among old runs."""
        return f"{self.name} {self.id[:6]}"

    def entries(self) -> Iterator[Entry]:
        for comparison in self.comparisons:
            for arm in comparison.arms:
                seeds = [arm.config["seed"], *arm.replicates] if arm.replicates else [None]
                for split in arm.runs:
                    for seed, run_id in zip(seeds, arm.ids(split), strict=True):
                        place = f"split {split}" if seed is None else f"split {split}, seed {seed}"
                        name = ", ".join(filter(None, [comparison.title, arm.name, place]))
                        yield Entry(comparison, arm, split, run_id, name, seed)

    def file_name(self, number: int, name: str) -> str:
        """The name of a comparison's file. They count from 1, and a lone one needs no number."""
        return name if len(self.comparisons) == 1 else f"{number}-{name}"


class Trial(BaseModel):
    number: int
    status: Status
    params: dict[str, Any]
    values: list[float]  # for each objective; of a pruned trial, its last score
    curve: list[tuple[int, float]]  # the scores that the pruner saw
    started: float
    seconds: float = 0
    runs: list[str] = []  # for each fold that it began
    metrics: dict[str, float] = {}  # of a finished trial: the study's own metric
    error: str = ""


class History(Stored):
    """A search's ended trials. The first objective is raised, and a second one lowered."""

    objectives: list[str]
    planned: int
    folds: int
    logarithmic: list[str]
    ranges: dict[str, tuple[float, float]] = {}  # of the numeric settings; older searches lack them
    trials: list[Trial]
    importances: dict[str, float] = {}

    @property
    def front(self) -> list[Trial]:
        """The finished trials that no other beats on every objective, the best on the first objective first."""
        finished = (trial for trial in self.trials if trial.status == "finished")
        front: list[Trial] = []
        for trial in sorted(finished, key=lambda trial: (-trial.values[0], trial.values[1:], trial.number)):
            if not front or trial.values[1:] < front[-1].values[1:]:
                front.append(trial)
        return front

    @property
    def winner(self) -> Trial | None:
        return next(iter(self.front), None)


def run_folder(study_folder: Path, run_id: str) -> Path:
    return study_folder / "runs" / run_id


def rows_file(study_folder: Path, number: int, unit: Unit) -> Path:
    """A comparison's crops or photos, with each one's partition (`split_<i>`) and the background's `guess_<i>`."""
    return study_folder / "plan" / f"{unit}s-{number}.parquet"


def sheet_file(study_folder: Path, number: int) -> Path:
    return study_folder / "figures" / f"operations-{number}.png"


def read_record(folder: Path) -> Record | None:
    """None for a run that has not ended. One whose files are cut short has not, and so is trained again."""
    try:
        record = Record.read(folder / RECORD_FILE)
    except FileNotFoundError:
        return None
    except DamagedError:
        say(f"{folder / RECORD_FILE} is damaged, so its run counts as not done.", "yellow")
        return None
    predictions = folder / PREDICTIONS_FILE
    if record.predictions_bytes and not (
        predictions.exists() and predictions.stat().st_size >= record.predictions_bytes
    ):
        say(f"{predictions} is damaged, so its run counts as not done.", "yellow")
        return None
    return record


def read_records(study: Study, study_folder: Path) -> dict[str, Record]:
    """The records of the planned runs that have ended."""
    ids = dict.fromkeys(entry.run_id for entry in study.entries())
    return {run_id: record for run_id in ids if (record := read_record(run_folder(study_folder, run_id)))}
