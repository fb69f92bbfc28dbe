import json
import re
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pytest
from helpers import custom, noise, save, table
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from urine_lab.core.errors import UserError
from urine_lab.data.images import decode
from urine_lab.data.table import CORNERS

BOX = (2, 3, 20.5, 25, "rbc", False)


def read(root):
    return table(root.parent, *custom(root), "dataset.independent=true")


def write_voc(path, boxes, size=(40, 30)):
    objects = "".join(
        f"<object><name>{escape(label)}</name><difficult>{int(hard)}</difficult><bndbox>"
        + "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(CORNERS, corners, strict=True))
        + "</bndbox><part><name>nucleus</name></part></object>"
        for *corners, label, hard in boxes
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    sizes = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    path.write_text(f"<annotation><filename>renamed.jpg</filename>{sizes}{objects}</annotation>")


def write_coco(path, photos):
    labels = sorted({box[4] for boxes in photos.values() for box in boxes})
    content = {
        "images": [{"id": 7 * at, "file_name": name, "width": 40, "height": 30} for at, name in enumerate(photos)],
        "categories": [{"id": at + 3, "name": label} for at, label in enumerate(labels)],
        "annotations": [
            {"image_id": 7 * at, "category_id": labels.index(label) + 3, "bbox": [x, y, r - x, b - y], "iscrowd": hard}
            for at, boxes in enumerate(photos.values())
            for x, y, r, b, label, hard in boxes
        ],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


starts, ends = st.integers(0, 20).map(lambda half: half / 2), st.integers(15, 30)
boxes = st.tuples(starts, starts, ends, ends, st.sampled_from(["rbc", "<pus> é"]), st.booleans())


@settings(max_examples=12)
@given(st.lists(st.lists(boxes, max_size=4, unique=True), min_size=1, max_size=3))
def test_both_formats_give_the_boxes_that_were_written(tmp_path_factory, content):
    photos = {f"my photo {at}.PNG": listed for at, listed in enumerate(content)}
    voc, coco = (tmp_path_factory.mktemp("set") / "data" for _ in range(2))
    for at, (name, listed) in enumerate(photos.items()):
        for root in (voc, coco):
            save(noise(at), root / "images" / name)
        write_voc(voc / "Annotations" / f"my%20photo%20{at}.xml", listed, (0, 0))
    write_coco(coco / "annotations/instances.json", photos)

    expected = {(f"images/{name}", *box) for name, listed in photos.items() for box in listed}
    for found in map(read, (voc, coco)):
        objects = found.objects.assign(hard=found.objects["role"] == "ignore")
        assert set(objects[["image", *CORNERS, "label", "hard"]].itertuples(index=False, name=None)) == expected
        assert len(found.images) == len(photos)


def test_one_set_gives_the_same_table_in_every_format(tmp_path):
    photos = {"a é.png": [BOX, (10, 6, 30, 21, "pus", False)], "b.png": [BOX], "empty.png": []}
    for layout in ("voc", "coco", "yolo", "csv"):
        for at, name in enumerate(photos):
            save(noise(at), tmp_path / layout / name)
    write_coco(tmp_path / "coco/result.json", photos)
    (tmp_path / "yolo/classes.txt").write_text("pus\nrbc\n")
    rows = [("empty.png", *[None] * 5)]
    for name, listed in photos.items():
        write_voc((tmp_path / "voc" / name).with_suffix(".xml"), listed)
        lines = (
            f"{int(label == 'rbc')} {(x + r) / 80} {(y + b) / 60} {(r - x) / 40} {(b - y) / 30}"
            for x, y, r, b, label, _ in listed
        )
        (tmp_path / "yolo" / name).with_suffix(".txt").write_text("\n".join(lines))
        rows += [(name, *box[:5]) for box in listed]
    pd.DataFrame(rows, columns=["image", *CORNERS, "label"]).to_csv(tmp_path / "csv/boxes.csv", sep=";", index=False)

    first, *others = (read(tmp_path / layout) for layout in ("voc", "coco", "yolo", "csv"))
    assert (len(first.images), len(first.objects)) == (3, 3)
    for other in others:
        pd.testing.assert_frame_equal(other.images, first.images)
        pd.testing.assert_frame_equal(other.objects, first.objects)


def test_bccd_as_labelimg_wrote_it(tmp_path, real_data):
    found = table(tmp_path, *custom(real_data / "bccd"), "dataset.independent=true")
    assert len(found.images) == 72
    assert found.objects["label"].value_counts().to_dict() == {"RBC": 805, "WBC": 71, "Platelets": 69}


def test_use_says_where_to_get_it_and_reads_its_layout(tmp_path, monkeypatch):
    monkeypatch.setenv("URINE_LAB_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="Urinary-Sediment-Dataset"):
        table(tmp_path, "dataset=use")
    for at, name in enumerate("abcd"):
        save(noise(at), tmp_path / f"use/JPEGImages/{name}.jpg")
    for name in "abcz":
        write_voc(tmp_path / f"use/Annotations/{name}.xml", [BOX])
    (tmp_path / "use/ImageSets/Main").mkdir(parents=True)
    for name, text in {"trainval": "a\nb\n", "Validation": "day 1/b\r\n", "test": "c", "eryth_test": "a -1"}.items():
        (tmp_path / f"use/ImageSets/Main/{name}.txt").write_text(text)
    save(noise(9), tmp_path / "use/SegmentationClass/a.png")
    found = table(tmp_path, "dataset=use")
    assert found.images["partition"].tolist() == ["train", "val", "test"]
    assert all(text in " ".join(found.notes) for text in ("z.xml", "1 image without labels: JPEGImages/d.jpg"))


@pytest.mark.parametrize("layout", ["voc", "coco beside", "coco apart"])
def test_partitions_may_number_their_photos_alike(tmp_path, layout):
    root = tmp_path / "data"
    for at, partition in enumerate(["train", "valid", "test"]):
        save(noise(at), root / partition / "1.png")
        labelled = [(*BOX[:4], partition, False)]
        if layout == "voc":
            write_voc(root / partition / "1.xml", labelled)
        else:
            name = f"{partition}/_annotations.coco.json" if "beside" in layout else f"a/instances_{partition}2017.json"
            write_coco(root / name, {"1.png": labelled})
    found = read(root)
    assert found.images["partition"].tolist() == ["test", "train", "val"]
    assert (found.objects["image"] == found.objects["label"] + "/1.png").all()


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_without_the_exif_rotation_are_turned(tmp_path, orientation):
    photo, exif = Image.new("RGB", (40, 30)), Image.Exif()
    photo.paste("white", (2, 3, 20, 12))
    exif[0x0112] = orientation
    path = save(photo, tmp_path / "data/a.png", exif=exif)
    write_voc(tmp_path / "data/a.xml", [(2, 3, 20, 12, "rbc", False)])
    found = read(tmp_path / "data")
    assert tuple(found.objects[CORNERS].iloc[0]) == decode(path).getbbox()
    assert "EXIF" in found.notes[0]


def test_another_size_is_named_and_a_photo_whose_boxes_do_not_fit_is_left_out(tmp_path):
    for at, (name, right) in enumerate([("fits", 20), ("cropped", 70), ("resized", 20)]):
        save(noise(at), tmp_path / f"data/{name}.png")
        write_voc(tmp_path / f"data/{name}.xml", [(2, 3, right, 25, "rbc", False)], (80, 60 if at == 2 else 80))
    found = read(tmp_path / "data")
    assert list(found.images.index) == list(found.objects["image"]) == ["fits.png"]
    assert all(f"{name}.png is 40x30, not 80x" in " ".join(found.notes) for name in ("fits", "cropped", "resized"))


COCO = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "rbc"}]}
MARK = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", "<annotation><object>", "a.xml is not valid XML"),
        ("a.xml", "<annotation><object><name>rbc</name></object></annotation>", "a.xml: the object 'rbc' needs"),
        ("a.json", '{"annotations": [', "a.json is not valid JSON"),
        ("a.json", COCO | {"annotations": [MARK | {"category_id": 5}]}, "nothing is given for 5"),
        ("a.json", COCO | {"annotations": [MARK | {"bbox": [1, np.nan, 2, 2]}]}, "a bbox is"),
        ("a.json", COCO | {"annotations": [], "images": [{"id": 1, "file_name": "b.png"}]}, "no image 'b.png'"),
    ],
)
def test_a_faulty_label_file_is_named(tmp_path, name, content, message):
    save(noise(0), tmp_path / "data/a.png")
    (tmp_path / "data" / name).write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(UserError, match=re.escape(message)):
        read(tmp_path / "data")


def test_roboflows_copies_of_a_photo_share_its_group(tmp_path):
    for at, name in enumerate(["a_jpg.rf.0123abcd", "a_jpg.rf.4567abcd", "b_jpg.rf.89ababcd", "c", "d"]):
        save(noise(at), tmp_path / f"data/{name}.jpg")
        write_voc(tmp_path / f"data/{name}.xml", [BOX])
    assert pd.factorize(read(tmp_path / "data").images["group"])[0].tolist() == [0, 0, 1, 2, 3]


def test_stray_xml_and_json_do_not_hide_class_folders(tmp_path):
    for at, name in enumerate(["rbc", "pus"]):
        save(noise(at), tmp_path / f"data/{name}/{name}.png")
    (tmp_path / "data/rbc/rbc.xml").write_text("<camera/>")
    (tmp_path / "data/notes.json").write_text('{"annotations": "none"}')
    pd.testing.assert_series_equal(read(tmp_path / "data").objects["label"], pd.Series(["pus", "rbc"], name="label"))
