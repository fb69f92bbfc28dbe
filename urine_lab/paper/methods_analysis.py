"""The methods text on metrics, statistics and software."""

import pandas as pd

from urine_lab.core.errors import counted, without_passwords
from urine_lab.core.version import __version__
from urine_lab.metrics.detection import ENOUGH_FOR_A_THRESHOLD
from urine_lab.paper.document import Block, to_do
from urine_lab.paper.names import listed, paragraph
from urine_lab.paper.section import Section
from urine_lab.reports.differences import NEGLIGIBLE
from urine_lab.reports.provenance import code_digests, study_settings
from urine_lab.reports.statistics import ALPHA, PRECISION_RESAMPLES, RESAMPLES

_LIBRARIES = {"torch": "PyTorch", "pytorch-lightning": "PyTorch Lightning", "python": "Python"}
_NO_LIBRARIES = ("device", "threads", "urine-lab", "commit")


def statistics(section: Section) -> list[Block]:
    metrics = _detection_metrics(section) if section.detects else _classification_metrics(section)
    return [text for text in (metrics, _intervals(section), _differences(section)) if text]


def _classification_metrics(section: Section) -> str:
    balanced = section.comparison.metric == "balanced_accuracy"
    return paragraph(
        f"The main metric was the {section.metric}{', which is the mean recall of the classes' if balanced else ''}.",
        "Per-class metrics treat each class against the rest, and macro averages leave out classes without test crops.",
        "test_brier_skill" in section.results.metrics
        and "The Brier skill rescales the Brier score, so that perfect probabilities give 1 and equal ones give 0. The "
        "balanced Brier skill is its mean over the classes.",
        any(record.temperature != 1 for record in section.results.all_records)
        and f"Probabilities were calibrated by temperature scaling on validation data {section.cite('temperature')}.",
        section.comparison.prevalence
        and "The weighted accuracy is the mean of the classes' recalls, weighted by their prevalence. "
        + to_do("give the source of the prevalences"),
        "As a check for shortcuts, a forest of decision trees was trained on the colour of each crop's rim alone.",
    )


def _detection_metrics(section: Section) -> str:
    return (
        "The main metric was the mean average precision at an IoU of 0.5 (mAP50). mAP50-95 is its mean over IoUs of "
        f"0.5 to 0.95, as in COCO {section.cite('coco')}, but without a limit of 100 boxes for each photo. Precision, "
        "recall and counts are at an IoU of 0.5, and at the score threshold that gave each class its best F1 on the "
        f"validation photos. A class with fewer than {ENOUGH_FOR_A_THRESHOLD} validation objects took the threshold "
        "that was best for all classes together. Two further metrics use a fixed threshold of 0.5: the precision, and "
        "the per-photo recall, which is averaged over the photos that hold a class. The count error is the mean "
        "absolute error of a photo's count, summed over the classes. Anchor coverage is the share of training boxes "
        "that an anchor overlaps by an IoU of at least 0.5."
    )


def _intervals(section: Section) -> str:
    results = section.results
    if not results.pooled:
        return (
            f"Scores are means over the {len(results.splits)} splits. Their 95% confidence intervals (CIs) use the t "
            f"distribution and a variance that is corrected for the overlap of the splits {section.cite('nadeau')}."
        )
    return paragraph(
        len(results.splits) > 1 and "The main metric was computed on the pooled test predictions of all splits.",
        "The 95% confidence intervals (CIs) use the t distribution, with a standard error from "
        f"{PRECISION_RESAMPLES if section.detects else RESAMPLES:,} bootstrap resamples of the test groups.",
    )


def _differences(section: Section) -> str:
    if not section.summary.differences:
        return ""
    pairing = (
        "Arms were compared in pairs on the same test groups. The variance of a difference was estimated by a "
        "jackknife over the groups"
    )
    if section.results.pooled:
        further = len(section.results.splits) > 1 or section.results.seeds > 1
        pairing += ", plus any further variance between the trained models." if further else "."
    else:
        pairing += (
            f" and from its spread over the splits, as in a multi-reader study {section.cite('obuchowski')} with the "
            "trained models as readers and the groups as cases. It also allowed for the overlap of the training sets."
        )
    return paragraph(
        pairing,
        f"Each comparison tested the {section.metric} and the Brier score {section.cite('brier')}, and combined the "
        f"two-sided p-values by Simes's test {section.cite('simes')}.",
        section.detects
        and "A detector's Brier score was the squared error of each box's calibrated probability, plus 1 for each "
        "missed particle, per labelled particle and averaged over the classes.",
        f"The p-values within each table were adjusted by Holm's method {section.cite('holm')}; the CIs were not.",
        f"A change was judged to help or hurt at an adjusted p < {ALPHA}, unless only the Brier score was significant "
        "and the two scores pointed in opposite directions.",
        f"Otherwise it was called negligible if its CI lay within {NEGLIGIBLE} of zero, and unclear if not.",
    )


def software(section: Section) -> list[Block]:
    noted, records = section.environment, section.results.all_records
    libraries = [
        f"{_LIBRARIES.get(name, name)} {' or '.join(own)}" for name, own in noted.items() if name not in _NO_LIBRARIES
    ]
    own_code = [f"{name} (digest {code})" for name, code in code_digests(records).items() if name != "urine_lab"]
    seconds = sum(record.seconds for record in records)
    took = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
    text = paragraph(
        _version(noted),
        f"The software was {listed(libraries)}." if libraries else "Library versions are not recorded.",
        own_code and f"The runs also used code from {listed(own_code)}.",
        _hardware(noted),
        f"Training and scoring took {took} for {counted(len(records), 'run')}"
        + (", not counting the search's trials." if section.report.history else "."),
        f"The analysis was made with Urine Lab {__version__}.",
        section.report.study.command and f"The command was: {without_passwords(section.report.study.command)}",
    )
    return [text]


def _version(noted: dict[str, list[str]]) -> str:
    if "urine-lab" not in noted:
        return "The records do not name the version of Urine Lab that trained the models."
    commits = [own[:12] + (" with local changes" if own.endswith("-dirty") else "") for own in noted.get("commit", [])]
    commit = f" (commit {listed(commits)})" if commits else ""
    return f"The models were trained with Urine Lab {listed(noted['urine-lab'])}{commit}."


def _hardware(noted: dict[str, list[str]]) -> str:
    if "device" not in noted:
        return f"The hardware is not recorded. {to_do('name it')}"
    counts = sorted(noted.get("threads", []), key=int)
    threads = f", with {' or '.join(counts)} CPU thread{'' if counts == ['1'] else 's'} for each run" if counts else ""
    # Some records have only a CPU's architecture.
    unnamed = any(device.endswith(" CPU") for device in noted["device"])
    return paragraph(f"Training ran on {listed(noted['device'])}{threads}.", unnamed and to_do("name the processor"))


def settings_table(section: Section) -> str:
    cells = pd.DataFrame(study_settings(section.comparison).items(), columns=["Setting", "Value"])
    caption = "All settings that are not null. Where arms differ, their values are separated by a vertical bar."
    return section.table("settings", caption, cells)
