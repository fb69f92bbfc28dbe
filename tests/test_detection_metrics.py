import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from urine_lab.data.table import CORNERS
from urine_lab.metrics.detection import Detections, overall


def frame(rows, *more):
    table = pd.DataFrame(np.reshape(rows, (-1, 6 + len(more))), columns=["photo", "label", *CORNERS, *more])
    return table.astype({"photo": int, "label": int})


def detections(found, objects, ignored=(), photos=1, classes=2):
    ranked = frame(found, "score").sort_values("score", ascending=False, ignore_index=True)
    return Detections(ranked, frame(objects), frame(ignored), photos, classes)


def cell(photo, label, place, *score):
    left, top = 20 * (place % 25), 20 * (place // 25)
    return photo, label, left, top, left + 15, top + 15, *score


def by_coco(scored):
    def entry(row, **fields):
        box = [row.xmin, row.ymin, row.xmax - row.xmin, row.ymax - row.ymin]
        return {"image_id": row.photo, "category_id": row.label, "bbox": box, "area": box[2] * box[3], **fields}

    labelled = [entry(row, iscrowd=0) for row in scored.objects.itertuples()]
    for label in range(scored.n_classes):
        labelled += [entry(row, iscrowd=1) | {"category_id": label} for row in scored.ignored.itertuples()]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": photo} for photo in range(scored.photos)],
        "categories": [{"id": label} for label in range(scored.n_classes)],
        "annotations": [box | {"id": number} for number, box in enumerate(labelled, 1)],
    }
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes([entry(row, score=row.score) for row in scored.found.itertuples()]), "bbox")
    judge.params.maxDets = [10_000]
    judge.evaluate()
    judge.accumulate()
    table = judge.eval["precision"][:, :, :, 0, 0].mean(axis=1).T
    return np.where(table < 0, np.nan, table)


@given(st.integers(0, 10_000))
def test_average_precision_is_cocos_with_crowds_overlaps_and_empty_photos(seed):
    rng = np.random.default_rng(seed)

    def boxes(count, photos, largest):
        low = rng.uniform(0, 100, (count, 2))
        high = low + rng.uniform(15, largest, (count, 2))
        return np.column_stack([rng.integers(photos, size=count), rng.integers(3, size=count), low, high])

    objects = boxes(rng.integers(1, 40), 4, 40)
    near = objects[rng.integers(len(objects), size=60)]
    near[:, 2:] += rng.uniform(-1, 1, (60, 4)) * rng.uniform(0, 7, (60, 1))
    found = np.vstack([near, boxes(30, 6, 40)])
    scored = detections(np.column_stack([found, rng.random(90)]), objects, boxes(rng.integers(6), 6, 70), 7, 4)
    np.testing.assert_allclose(scored.average_precisions(), by_coco(scored), atol=1e-9)


def test_perfect_output_on_500_objects_scores_one_and_an_absent_class_is_not_counted():
    scored = detections([cell(0, 0, at, 1 - at / 1000) for at in range(500)], [cell(0, 0, at) for at in range(500)])
    table = scored.per_class(scored.best_thresholds())
    assert np.isnan(table["ap50"][1])
    assert overall(table) == dict.fromkeys(overall(table), 1) | {"count_error": 0}


def test_an_empty_photo_is_a_negative_wherever_it_stands():
    for empty, full in ((0, 1), (1, 0)):
        scored = detections([cell(full, 0, 0, 0.5), cell(empty, 0, 0, 0.9)], [cell(full, 0, 0)], photos=2)
        assert scored.average_precisions()[0, 0] == pytest.approx(0.5)
    nothing = detections([], [cell(0, 0, 0)])
    assert overall(nothing.per_class(nothing.best_thresholds()))["map50"] == 0


def test_the_papers_score_averages_over_photos_and_overlooks_false_boxes():
    objects = [cell(0, 0, 0), *(cell(1, 0, at) for at in range(4)), cell(1, 1, 9)]
    found = [cell(0, 0, 0, 0.9), cell(1, 0, 0, 0.9), cell(1, 0, 1, 0.4), cell(1, 1, 9, 0.6), cell(2, 0, 0, 0.9)]
    scored = detections(found, objects, photos=4)
    table = scored.per_class(np.array([0.3, 0.7]))
    assert table["li2020_score"].tolist() == [(1 + 1 / 4) / 2, 1]
    assert table["li2020_precision"].tolist() == [2 / 3, 1]
    assert table[["precision", "recall", "count_error", "count_bias"]].to_numpy().tolist() == [
        [3 / 4, 3 / 5, 3 / 4, -1 / 4],
        [0, 0, 1 / 4, -1 / 4],
    ]


def test_thresholds_give_the_best_f1_and_a_rare_class_borrows_its_own():
    found = [cell(0, 0, at, 0.8 if at < 25 else 0.2) for at in range(60)] + [cell(0, 1, 100, 0.1)]
    scored = detections(found, [*(cell(0, 0, at) for at in range(25)), cell(0, 1, 100)])
    assert scored.best_thresholds().tolist() == pytest.approx([0.5, 0.5])


def test_confusions_have_a_background_and_ignored_regions_count_nowhere():
    found = [cell(0, label, at, 0.9) for label, at in ((0, 0), (1, 1), (1, 3), (0, 4))]
    scored = detections(found, [cell(0, 0, 0), cell(0, 0, 1), cell(0, 1, 2)], [cell(0, 0, 4)])
    assert scored.confusion(np.array([0.5, 0.5])).tolist() == [[1, 1, 0], [0, 0, 1], [0, 1, 0]]
    assert scored.per_class(np.array([0.5, 0.5]))["precision"][0] == 1
    assert sorted(scored.outcomes()["outcome"]) == ["false", "false", "hit", "ignored", "missed", "missed"]
