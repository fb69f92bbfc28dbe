"""`validate`: each statistic against an independent implementation, and sheets as labs save them."""

import itertools
import re
import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from helpers import in_process
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from services import opened, printed_pages
from sklearn.metrics import cohen_kappa_score, confusion_matrix, recall_score
from statsmodels.api import OLS
from statsmodels.stats.proportion import proportion_confint

from urine_lab.core.errors import UserError
from urine_lab.core.tables import write_csv
from urine_lab.inference.validate import validate
from urine_lab.reports.agreement import Patients, compare_counts, passing_bablok_slopes

GRADES = "class,per field,grade\nrbc,0,-\nrbc,3,+\nrbc,10,++\nrbc,20,+++\n=<script>,5,many"


def counts(seed, size=60):
    rng = np.random.default_rng(seed)
    level = rng.gamma(1, 8, size)
    return rng.poisson(10 * level) / 10, rng.poisson(8 * level + 5) / 10


def as_published(x, y):
    """Passing and Bablok's procedure word for word, in exact arithmetic."""
    slopes = []
    for (x1, y1), (x2, y2) in itertools.combinations(zip(x, y, strict=True), 2):
        if (x1, y1) != (x2, y2):
            slopes.append(Fraction(y1 - y2, x1 - x2) if x1 != x2 else np.inf * (y1 - y2))
    slopes = sorted(slope for slope in slopes if slope != -1)
    shift, count = sum(slope < -1 for slope in slopes), len(slopes)
    middle = [(count + 1) // 2 + shift] if count % 2 else [count // 2 + shift, count // 2 + 1 + shift]
    if not count:
        return np.nan
    return np.inf if middle[-1] > count else float(sum(slopes[place - 1] for place in middle) / len(middle))


@given(st.integers(0, 10**6), st.integers(2, 25))
def test_the_slope_is_passing_and_babloks_with_ties_and_in_resamples(seed, size):
    rng = np.random.default_rng(seed)
    x = rng.poisson(3, size)
    y, times = rng.poisson(1 + x), rng.poisson(1, size)
    expected = [as_published(np.repeat(x, own).tolist(), np.repeat(y, own).tolist()) for own in (1, times)]
    found = passing_bablok_slopes(x / 10, y / 10, np.array([np.ones(size), times]))
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_the_regression_is_theil_sens_where_no_slope_is_under_minus_one():
    rng = np.random.default_rng(0)
    x = np.arange(41) + rng.uniform(0, 0.3, 41)
    y = 2 + 1.3 * x + rng.uniform(-0.6, 0.6, 41)
    figures, oracle = compare_counts(x, y, Patients(pd.Series(range(41)))), stats.theilslopes(y, x, method="joint")
    assert [figures["slope"][0], figures["intercept"][0]] == pytest.approx([oracle.slope, oracle.intercept])
    assert figures["slope"][1:] == pytest.approx((oracle.low_slope, oracle.high_slope), abs=0.005)


def test_intervals_count_patients_and_not_specimens():
    manual, predicted = counts(1)
    ids = pd.Series(range(60))
    once = compare_counts(manual, predicted, Patients(ids))
    patients = Patients(ids.repeat(4))
    repeated = compare_counts(manual.repeat(4), predicted.repeat(4), patients)
    for name in ("bias", "slope", "intercept", "spearman"):
        assert repeated[name] == pytest.approx(once[name])
    fit = OLS((predicted - manual).repeat(4), np.ones(240)).fit(cov_type="cluster", cov_kwds={"groups": ids.repeat(4)})
    low, high = fit.conf_int()[0]
    assert np.ptp(repeated["bias"][1:]) == pytest.approx(high - low, rel=0.2)
    differences = predicted - manual
    drawn = np.random.default_rng(0).choice(differences, (20_000, 60))
    pivots = (drawn.mean(axis=1) - differences.mean()) / drawn.std(axis=1)
    bootstrap_t = differences.mean() - differences.std() * np.quantile(pivots, [0.975, 0.025])
    assert repeated["bias"][1:] == pytest.approx(tuple(bootstrap_t), abs=0.08 * (high - low))
    for hits in (manual > 3, manual > -1, manual < -1):
        exact = proportion_confint(hits.sum(), 60, method="beta")
        assert patients.proportion(hits.repeat(4))[1:] == pytest.approx(exact)


@pytest.fixture
def lab(tmp_path):
    """Predictions in `counts`, and the rows of a sheet for them."""
    parts = []
    for seed, label in enumerate(["rbc", "=<script>"]):
        manual, predicted = counts(seed)
        names = {"specimen": [f"S{at:02}" for at in range(60)], "patient": [f"P{at // 2}" for at in range(60)]}
        parts.append(pd.DataFrame(names | {"label": label, "manual": manual, "per_field": predicted}))
    rows = pd.concat(parts, ignore_index=True)
    write_csv(rows[["specimen", "label", "per_field"]].assign(in_training="no"), tmp_path / "counts/specimens.csv")
    (tmp_path / "grades.csv").write_text(GRADES)
    return rows.drop(columns="per_field").rename(columns={"label": "class", "manual": "per field"})


def compared(folder, sheet, **options):
    sheet.to_csv(folder / "manual.csv", index=False)
    return validate(folder / "counts", folder / "manual.csv", **{"other_patients": True} | options)


def test_the_command_agrees_with_scipy_and_scikit_learn_and_its_page_prints(lab, tmp_path):
    lab.to_csv(tmp_path / "manual.csv", index=False)
    options = ["--manual", "manual.csv", "--grades", "grades.csv", "--other-patients", "--out", "."]
    for _ in range(2):
        assert "Compared 60 specimens" in in_process(tmp_path, "validate", "counts", *options)
    row = pd.read_csv(tmp_path / "agreement.csv", index_col="label").loc["rbc"]
    manual, predicted = counts(0)
    by_hand, by_model = (np.digitize(own, [3, 10, 20]) for own in (manual, predicted))
    bias, spread = statistics.mean(predicted - manual), statistics.stdev(predicted - manual)
    slope = as_published(*((10 * own).round().astype(int).tolist() for own in (manual, predicted)))
    expected = {
        **{"specimens": 60, "patients": 30, "positive_from": 3, "bias": bias, "slope": slope},
        **{"lower_limit": bias - 1.96 * spread, "upper_limit": bias + 1.96 * spread},
        "intercept": statistics.median(predicted - slope * manual),
        "spearman": stats.spearmanr(manual, predicted).statistic,
        "weighted_kappa": cohen_kappa_score(by_hand, by_model, weights="linear"),
        "same_grade": np.mean(by_hand == by_model),
        "within_one_grade": np.mean(abs(by_hand - by_model) <= 1),
        "sensitivity": recall_score(by_hand > 0, by_model > 0),
        "specificity": recall_score(by_hand == 0, by_model == 0),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert all(row[f"{name}_low"] <= row[name] <= row[f"{name}_high"] for name in list(expected)[3:])
    table = pd.read_csv(tmp_path / "grade_agreement.csv").set_index("label")
    assert list(table["specimens"]["rbc"]) == list(confusion_matrix(by_hand, by_model).flat)
    assert list(table["manual_grade"].unique()) == ["under 5", "many", "-", "+", "++", "+++"]
    with opened(tmp_path / "report.html") as page:
        assert "=<script>: bias" in page.inner_text("body") and "+++" in "".join(printed_pages(page))
        assert min(page.evaluate("[...document.images].map(image => image.naturalWidth)")) > 0


def test_a_sheet_as_a_lab_saves_it_gives_the_result_of_a_clean_one(lab, tmp_path):
    clean = compared(tmp_path, lab).agreement
    red = lab[lab["class"] == "rbc"].assign(**{"per field": lambda rows: rows["per field"] / 2})
    rows = pd.concat([lab[lab["class"] != "rbc"], *(red.assign(**{"class": name}) for name in ("iso", "dys", "slime"))])
    rows = rows.sample(frac=1, random_state=0).assign(specimen=lambda rows: rows["specimen"].str.lower(), reader="a")
    text = rows.to_csv(sep=";", decimal=",", index=False, header=["Probe", "PATIENT", "Class", "Cells/field", "Reader"])
    (tmp_path / "messy.csv").write_text(f"Manual microscopy\n\n{text}\n;;;;\n", encoding="utf-8-sig")
    options = {"labels": {"ISO": "rbc", "dys": "RBC"}, "columns": {"Probe": "specimen"}, "other_patients": True}
    result = validate(tmp_path / "counts", tmp_path / "messy.csv", **options)
    pd.testing.assert_frame_equal(result.agreement, clean)
    assert "ignored Reader" in result.inputs[0] and "classes of" in result.cautions[0] and "slime" in result.cautions[0]


def test_what_has_no_partner_is_named_and_never_taken_for_zero(lab, tmp_path):
    lab.loc[3, "per field"] = np.nan
    result = compared(tmp_path, lab.drop(4).replace({"specimen": {"S01": "S-1"}}))
    assert result.agreement.set_index("label")["specimens"].to_dict() == {"rbc": 57, "=<script>": 59}
    for words in ("predicted counts: S-1.", "manual counts: S01.", "S-1 and S01", "no manual count for S03, S04."):
        assert words in " ".join(result.cautions)


def test_a_class_that_nobody_saw_has_a_bias_but_no_slope(lab, tmp_path):
    result = compared(tmp_path, lab.assign(**{"per field": 0}), out=tmp_path / "out", grades=tmp_path / "grades.csv")
    assert result.agreement[["slope", "spearman", "sensitivity"]].isna().all(axis=None)
    assert (result.agreement["bias"] > 0).all() and "no slope" in result.cautions[-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.astype(str).replace({"per field": {r".*": "0-2"}}, regex=True), "line 2: per field is '0-2"),
        (lambda rows: rows.assign(**{"per field": -1}), "line 2: a count cannot be negative"),
        (lambda rows: pd.concat([rows, rows[:1]]), "line 122: S00 has an earlier row for rbc"),
        (lambda rows: rows.assign(patient=rows.index), "more than one patient"),
        (lambda rows: rows.rename(columns={"per field": "per HPF"}), "Run predict with --field-number"),
        (lambda rows: rows.rename(columns={"per field": "count"}), "has no header with the columns specimen, class"),
        (lambda rows: rows.assign(specimen="X" + rows["specimen"]), "No specimen of"),
        (lambda rows: rows.assign(**{"class": "x" + rows["class"]}), "--labels THEIRS=OURS"),
        (lambda rows: rows[:0], "no count"),
    ],
)
def test_a_faulty_sheet_is_refused_and_nothing_is_written(lab, tmp_path, change, message):
    with pytest.raises(UserError, match=re.escape(message)):
        compared(tmp_path, change(lab), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
