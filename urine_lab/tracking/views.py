"""The tables that a study's links open. A link cannot choose columns, so they are saved as views of the experiment."""

import json
from typing import Any

KIND = "kind"  # the tag that tells a study, an arm, a split and a trial apart
VIEW_TAG = "mlflow.sharedViewState."
_NAME = "attributes.`Run Name`"


def _table(metrics: list[str], name_width: int, **search: Any) -> dict[str, Any]:
    columns = [f"metrics.`{name}`" for name in metrics]
    # MLflow's own widths would push the figures off a laptop's screen.
    widths = {_NAME: name_width} | {
        column: max(75, 35 + 7 * len(name)) for name, column in zip(metrics, columns, strict=True)
    }
    return {"selectedColumns": columns, "columnOrder": list(widths), "columnWidths": widths, **search}


# A column that no run has is not shown.
VIEWS = {
    "Runs": _table(["runs_done", "runs_total", "trials_done", "trials_total", "minutes_left"], 260),
    "Arms": _table(
        ["test", "low", "high", "difference", "difference_low", "difference_high", "p_holm", "val"],
        240,
        searchFilter=f"tags.{KIND} = 'arm'",
        orderByKey="metrics.`val`",  # in the order of time, the arms would be folded away beneath the study
        orderByAsc=False,
        runsHiddenMode="SHOW_ALL",  # in the charts, which would stop at ten arms
    ),
}


def view_tags(created: int) -> dict[str, str]:
    return {
        VIEW_TAG + name: json.dumps({"name": name, "createdAt": created, "state": json.dumps(state)})
        for name, state in VIEWS.items()
    }
