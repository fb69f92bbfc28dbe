"""Every label file is read rightly, or named."""

import math
import os
import re
import shutil

import pandas as pd
import pytest
import tifffile
from helpers import noise, save, table
from hypothesis import given, settings
from hypothesis import strategies as st
from label_files import FORMATS, PHOTOS, box_csv, box_rows, boxes_in, coco, draw, expected, load, voc, write, yolo

from urine_lab.audit.findings import audit
from urine_lab.core.errors import UserError
from urine_lab.data.source import Source

STRAYS = {
    "other/a.json": {"shapes": [{"label": "x", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"}]},
    "labels_fixed/a.txt": "0 0.5 0.5 0.2 0.2",
    "kitti/a.txt": "cell 0.00 0 0 18 59 32 73 0 0 0 0 0 0 0",
    "zweiter.csv": "Bild;Klasse;Links\na.png;x;3",
    "by_stem.tsv": "a\tx\t3\t4",
    "createml.json": [{"image": "a.png", "annotations": [{"label": "x", "coordinates": {"x": 1}}]}],
    "supervisely/a.png.json": {"objects": [{"classTitle": "x"}]},
    "qupath/a.geojson": "{}",
    "keras.txt": "images/a.png 1,1,9,9,0",
    "second/a.xml": "<doc><outputs><object><bndbox/></object></outputs></doc>",
}


def make(root, photos=PHOTOS, writer=box_csv, *form):
    draw(root / "images", photos)
    writer(root, photos, *form)
    return root


def refused(root, pattern, **settings):
    with pytest.raises(UserError, match=pattern):
        load(root, independent=True, **settings)


box = st.tuples(st.sampled_from(["rbc", "<pus> é", "7"]), *[st.integers(0, 10)] * 2, *[st.integers(14, 30)] * 2)
sets = st.lists(st.lists(box, max_size=3, unique=True), min_size=1, max_size=3).filter(any)


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: " ".join([form[0].__name__, *form[1:]]))
@settings(max_examples=4)
@given(sets, st.sampled_from([*STRAYS, "page", "column"]))
def test_every_format_gives_the_same_table_and_a_stray_is_named(tmp_path_factory, form, content, stray):
    photos = dict(zip(["a.png", "my é.PNG", "3.png"], content, strict=False))
    root = make(tmp_path_factory.mktemp("set") / "data", photos, *form)
    found = load(root, independent=True)
    assert boxes_in(found) == expected(photos) and len(found.images) == len(photos)

    sheet = pd.DataFrame({"file": list(photos), "patient": "P1"})
    if stray == "page":
        tifffile.imwrite(root / "images/a.png", [noise(0), noise(1)], photometric="rgb")
    elif stray == "column":
        sheet["Weight (kg)"] = "70"
    else:
        write(root / stray, STRAYS[stray])
    sheet.to_csv(root.parent / "sheet.csv", index=False)
    name = {"page": "a.png (a stack of 2 pages", "column": "ignored Weight (kg)"}.get(stray, stray)
    assert name in " ".join(load(root, lenient=True, metadata=str(root.parent / "sheet.csv")).notes)
    if stray != "column":
        refused(root, re.escape(name))


@pytest.mark.parametrize("stray", [*STRAYS][1:])
def test_class_folders_are_no_fallback_beside_label_files(tmp_path, stray):
    draw(tmp_path / "data", ["day1/a.png", "day2/b.png"])
    write(tmp_path / "data" / stray, STRAYS[stray])
    refused(tmp_path / "data", f"{re.escape(stray)}|no class names")
    named = load(tmp_path / "data", independent=True, format="folders")
    assert len(named.objects) == 2 and f"Ignored these other files: {stray}." in named.notes


def test_harmless_files_are_only_listed(tmp_path):
    draw(tmp_path / "data", ["rbc/1.png", "pus/2.png", "pus/3.png"])
    others = {"README.txt": "Made 2024", "rbc/1.txt": "Exposure = 10\nGain = 2", "classmap.csv": "rbc,1\npus,2"}
    for name, content in (others | {"pus/2.json": {"exposure": 10}}).items():
        write(tmp_path / "data" / name, content)
    (tmp_path / "data/rbc/loop").symlink_to(tmp_path / "data")
    found = load(tmp_path / "data", independent=True)
    assert len(found.objects) == 3 and all(name in found.notes[-1] for name in others)


def test_masks_labels_outside_and_swapped_folders_are_not_taken_for_classes(tmp_path):
    draw(tmp_path / "one", ["images/a.png", "masks/a_mask.png"])
    refused(tmp_path / "one", "not read: masks/a_mask.png")
    draw(tmp_path / "two/images", ["day1/a.png", "day2/b.png"])
    write(tmp_path / "two/labels/day1/a.txt", "0 .5 .5 .2 .2")
    refused(tmp_path / "two/images", "two/labels has label files")
    draw(tmp_path / "three", ["P1/rbc/a.png", "P2/pus/b.png"])
    refused(tmp_path / "three", r"outer folders \(P1, P2\) look like specimens")


def test_a_second_labs_format_stops_a_run_unless_the_layout_is_named(tmp_path):
    make(tmp_path / "data/lab_a", PHOTOS, voc)
    make(tmp_path / "data/lab_b", {"c.png": PHOTOS["a.png"]}, coco)
    refused(tmp_path / "data", r"lab_b/annotations/default\.json\. They are coco labels.*dataset\.format=voc")
    assert boxes_in(load(tmp_path / "data", independent=True, format="voc")) == expected(PHOTOS)


def test_shapes_are_read_by_their_extent(tmp_path):
    draw(tmp_path / "data", ["a.png"])
    shapes = [
        {"label": "round", "shape_type": "circle", "points": [[10, 10], [13, 14]]},
        {"label": "cut", "shape_type": "polygon", "group_id": 1, "points": [[1, 1], [5, 1], [5, 5]]},
        {"label": "cut", "shape_type": "polygon", "group_id": 1, "points": [[20, 9], [25, 9], [25, 12]]},
        {"label": "mask", "shape_type": "mask", "points": [[2, 2], [5, 7]]},
        {"label": "dot", "shape_type": "point", "points": [[9, 9]]},
    ]
    write(tmp_path / "data/a.json", {"shapes": shapes})
    found = load(tmp_path / "data", independent=True)
    assert [row[1:] for row in boxes_in(found)] == [
        ("cut", 1, 1, 25, 12),
        ("mask", 2, 2, 6, 8),
        ("round", 5, 5, 15, 15),
    ]
    assert list(found.objects["label"][found.objects["role"] == "point"]) == ["dot"]

    (tmp_path / "data/a.json").unlink()
    turned = f"<robndbox><cx>20</cx><cy>15</cy><w>10</w><h>10</h><angle>{math.pi / 4}</angle></robndbox>"
    write(
        tmp_path / "data/a.xml", f"<Annotation><objects><Object><name>x</name>{turned}</Object></objects></Annotation>"
    )
    assert boxes_in(load(tmp_path / "data", independent=True)) == [("a.png", "x", 12.93, 7.93, 27.07, 22.07)]


@pytest.mark.parametrize("class_list", ["classes.txt", "data.yaml"])
def test_each_yolo_export_has_its_own_class_list(tmp_path, class_list):
    photos = {"batch1": {"a.png": PHOTOS["a.png"]}, "batch2": {"b.png": PHOTOS["b.png"]}}
    for batch, own in photos.items():
        make(tmp_path / "data" / batch, own, yolo, "box", class_list)
    assert boxes_in(load(tmp_path / "data", independent=True)) == expected(PHOTOS)

    write(tmp_path / "data/batch1/labels/classes.txt", "rbc\ncast")
    refused(tmp_path / "data", "one export, but disagree: class 0")
    (tmp_path / "data/batch1/labels/classes.txt").unlink()
    (tmp_path / "data/batch2" / class_list).unlink()
    refused(tmp_path / "data", "batch2/labels has YOLO labels but no class names")


def test_no_name_of_a_shortened_class_list_is_trusted(tmp_path):
    write(
        make(tmp_path / "data", {"a.png": PHOTOS["a.png"], "b.png": [("cast", 1, 1, 9, 9)]}, yolo) / "classes.txt",
        "rbc",
    )
    result = audit(Source.custom(root=str(tmp_path / "data")), tmp_path / "out")
    assert result.table.objects.empty and "class 1 is not in classes.txt" in result.problems[0]


def test_a_data_yaml_defines_partitions_and_background_photos(tmp_path):
    root = tmp_path / "data"
    photos = {"one/a.png": PHOTOS["a.png"], "two/b.png": PHOTOS["b.png"]}
    make(root, photos, yolo)
    draw(root / "images", ["one/clear.png", "three/unlabelled.png", "elsewhere.png"], 5)
    write(root / "held.txt", "./images/two/b.png\n")
    config = "path: /content/other\ntrain: [../images/one]\nval: held.txt\ntest: images/three\nnames: [cast, rbc]"
    write(root / "data.yaml", config)
    partitions = {"images/one/a.png": "train", "images/two/b.png": "val"}
    assert load(root, independent=True).images["partition"].to_dict() == partitions | {"images/one/clear.png": "train"}
    assert load(root, independent=True, background_photos=False).images["partition"].to_dict() == partitions

    write(root / "data.yaml", config.replace("images/three", "images/one"))
    assert "puts 2 photos in train and test" in load(root, independent=True).notes[0]


def test_the_crystal_preset_merges_its_aliases_and_leaves_out_unlabelled_photos(tmp_path):
    root, folder = tmp_path / "annotated", "train/lot/acide urique dihydraté"
    photos = {f"{folder}/a.png": [("brushite", 2, 3, 20, 25), ("dihydroxyadénine", 4, 4, 12, 12)]}
    make(root, photos | {f"{folder}/b.png": [("Br_brushite", 2, 3, 20, 25)]}, yolo, "polygon", "data.yaml")
    save(noise(9), root / "images" / folder / "c.png")
    write(root / "train.txt", "\n".join(f"data/images/{folder}/{name}.png".replace("é", "e\u0301") for name in "abc"))
    write(root / "data.yaml", (root / "data.yaml").read_text() + "path: .\ntrain: train.txt\n")
    found = table(tmp_path, "dataset=urinary_crystals", f"dataset.root='{root}'")
    assert found.objects["label"].value_counts().to_dict() == {"Br_brushite": 2, "DHAd_dihydroxyadénine": 1}
    assert len(found.images) == 2


def test_an_audit_lists_every_fault(tmp_path):
    root = tmp_path / "data"
    draw(root, [*PHOTOS, "c.png"])
    box_rows(PHOTOS).to_csv(root / "train.csv", index=False)
    write(
        root / "test.csv", "image,label,xmin,ymin,xmax,ymax\nb.png,rbc,1,1,9,9\nc.png,rbc,x,1,9,9\ngone.png,rbc,1,1,9,9"
    )
    shutil.copy(root / "a.png", os.fsencode(root) + b"/M\xfcller.png")
    (root / "link.png").symlink_to("nowhere")
    sheet = write(tmp_path / "sheet.csv", "file,patient\na.png,1.5E+11\nb.png,7\nb.png,8\n")
    problems = audit(Source.custom(root=str(root), metadata=str(sheet)), tmp_path / "out").problems
    texts = ("puts b.png in train", "xmin is 'x'", "no image 'gone.png'", r"M\xfcller.png: its name", "link.png")
    for text in (*texts, "has rounded", "another patient"):
        assert text in " ".join(problems)
    assert any(note.kind == "leak" and note.images == ("b.png",) for note in problems)


def test_boxes_under_other_headers_are_asked_about(tmp_path):
    root = tmp_path / "data"
    draw(root, ["a.png"])
    write(root / "boxes.csv", "file,label,x,y,width,height\na.png,rbc,10,10,8,6")
    refused(root, "corner or its centre")
    centred = load(root, independent=True, columns={"x": "x_center", "y": "y_center"})
    assert boxes_in(centred) == [("a.png", "rbc", 6, 7, 14, 13)]
    write(root / "boxes.csv", "file,label,xmin (µm),ymin,xmax,ymax\na.png,rbc,1,1,8,6")
    refused(root, "not in pixels")
    write(root / "boxes.csv", "file,label,class,xmin,ymin,xmax,ymax\na.png,rbc,cell,1,1,8,6")
    refused(root, "'label' and 'class' could both be the label")
    write(root / "boxes.csv", "file,label,links,oben\na.png,rbc,1,1\na.png,rbc,9,9")
    refused(root, "may hold boxes or points")


def test_two_versions_of_the_labels_in_one_workbook_do_not_add_up(tmp_path):
    draw(tmp_path / "data", PHOTOS)
    with pd.ExcelWriter(tmp_path / "data/boxes.xlsx") as file:
        box_rows(PHOTOS).to_excel(file, sheet_name="first", index=False)
        box_rows(PHOTOS).assign(xmin=1).to_excel(file, sheet_name="corrected", index=False)
        pd.DataFrame({"Bild": ["a.png"]}).to_excel(file, sheet_name="more", index=False)
    refused(tmp_path / "data", "(?s)'corrected' labels rbc in a.png, as does.*'more' names images")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label,x_center,y_center,width,height,angle\na.png,x,9,9,4,4,30", "'angle' may turn the boxes"),
        ("filename,width,height,class,xmin,ymin,xmax,ymax\na.png,20,15,x,1,1,9,9", "a.png is 40x30, not 20x15"),
    ],
)
def test_a_box_sheet_that_cannot_be_taken_as_it_is_stops_the_run(tmp_path, text, message):
    draw(tmp_path / "data", ["a.png"])
    write(tmp_path / "data/boxes.csv", text)
    refused(tmp_path / "data", message)


def test_vias_file_attributes_may_name_the_patient(tmp_path):
    draw(tmp_path / "data", PHOTOS)
    entries = {name: {"filename": name, "regions": [], "file_attributes": {"Patient": "A"}} for name in PHOTOS}
    write(tmp_path / "data/via.json", entries)
    assert list(load(tmp_path / "data").images["group"]) == ["a", "a"]
