import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import crops, custom, draw_photos, noise, save, table
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from urine_lab.core.errors import UserError
from urine_lab.data.crops import windows_around
from urine_lab.data.images import decode
from urine_lab.data.sheets import read_workbook

INDEPENDENT = "dataset.independent=true"
BOX = ["label", "xmin", "ymin", "xmax", "ymax"]


def folders(root, *names):
    for seed, name in enumerate(names):
        save(noise(seed), root / name)
    return custom(root)


def groups_of(found):
    return sorted(sorted(names) for names in found.images.groupby("group").groups.values())


@pytest.fixture
def photos(tmp_path):
    return tmp_path / "photos", draw_photos(tmp_path / "photos", photos=4)


def test_group_folders_hold_across_classes_and_doubled_folders_are_not_groups(tmp_path):
    data = folders(tmp_path / "d", "rbc/rbc/P1/a.png", "wbc/p1/b.JPG", "wbc/P2/c d.tif", "wbc/P2/._c.png")
    found = table(tmp_path, *data)
    assert groups_of(found) == [["rbc/rbc/P1/a.png", "wbc/p1/b.JPG"], ["wbc/P2/c d.tif"]]
    assert list(found.objects["label"]) == ["rbc", "wbc", "wbc"]


def test_partition_folders_are_not_classes(tmp_path):
    found = table(tmp_path, *folders(tmp_path / "d", "train/a/1.png", "Test/b/2.png", "b/valid/3.png"), INDEPENDENT)
    assert list(zip(found.objects["label"], found.images["partition"], strict=True)) == [
        ("b", "test"),
        ("b", "val"),
        ("a", "train"),
    ]


def test_data_without_groups_is_refused_with_the_ways_to_give_them(tmp_path):
    with pytest.raises(UserError, match=r"(?s)dataset.metadata.*group_pattern.*<class>/<group>/.*independent=true"):
        table(tmp_path, *folders(tmp_path / "d", "a/a/1.png", "b/b/2.png"))


def test_a_pattern_groups_and_must_match_every_file(tmp_path):
    data = [
        *folders(tmp_path / "d", "a/P1_1.png", "b/p1_2.png", "b/P2_1.png", "b/x.png"),
        r"dataset.group_pattern='^P\d'",
    ]
    with pytest.raises(UserError, match=r"b/x\.png"):
        table(tmp_path, *data)
    found = table(tmp_path, *data, "dataset.unmatched_group=rest")
    assert groups_of(found) == [["a/P1_1.png", "b/p1_2.png"], ["b/P2_1.png"], ["b/x.png"]]


def test_identical_pixels_join_their_groups_whatever_the_file_format(tmp_path):
    data = folders(tmp_path / "d", "a/g1/1.png", "a/g1/2.png", "b/g3/4.png")
    save(noise(0), tmp_path / "d/a/g2/3.bmp")
    assert groups_of(table(tmp_path, *data)) == [["a/g1/1.png", "a/g1/2.png", "a/g2/3.bmp"], ["b/g3/4.png"]]


@pytest.mark.parametrize(
    "text",
    [
        "file,patient\n1.png,7\n2.png,7\n3.png,8\n",
        "\ufeffStudy;;\r\n;;\r\nFile Name;Patient ID;Pixel size (µm)\r\n1.PNG;007;0,5\r\n;;\r\n2;7.0;1\r\n3;8;1",
        "patient\tfile\tspecimen\nA\tC:\\lab\\a\\1.png\ts1\n\ta/2.png\ts1\nB\tb/3.png\ts2\nB\tother.png\ts2\n",
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_metadata_as_people_save_it(tmp_path, text, suffix):
    data, sheet = folders(tmp_path / "d", "a/1.png", "a/2.png", "b/3.png"), tmp_path / f"sheet{suffix}"
    if suffix == ".csv":
        sheet.write_text(text, newline="")
    else:
        separator = next(sign for sign in ";\t," if sign in text)
        pd.DataFrame([line.split(separator) for line in text.splitlines()]).to_excel(sheet, header=False, index=False)
    assert groups_of(table(tmp_path, *data, f"dataset.metadata='{sheet}'")) == [["a/1.png", "a/2.png"], ["b/3.png"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file,patient\na/1.png,7\n", r"no row for b/1\.png"),
        (b"file,patient\n1.png,7\n", r"line 2: '1.png' could be a/1.png, b/1.png"),
        (b"file,patient\na/1.png,7\nb/1.png,\n", "line 3.*no patient"),
        (b"file,patient\na/1.png,7\nb/1.png,8\nb/1.png,9\n", "line 4.*earlier row"),
        (b"file;patient;pixel size\na/1.png;7;1,250\nb/1.png;8;1\n", "line 2.*decimals or thousands"),
        (b"file,patient\nx/c/1.png,7\n", "could be"),
        (b"name,who\na/1.png,7\n", "no header"),
        (b"file,patient\na/1.png,M\xfcller\n", "UTF-8"),
    ],
)
def test_faulty_metadata_is_named(tmp_path, content, message):
    (tmp_path / "sheet.csv").write_bytes(content)
    with pytest.raises(UserError, match=rf"sheet\.csv.*{message}"):
        table(tmp_path, *folders(tmp_path / "d", "a/1.png", "b/1.png"), f"dataset.metadata='{tmp_path}/sheet.csv'")


cells = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=8)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=5), st.sampled_from(",;\t|"), st.integers(0, 3))
def test_any_cells_survive_any_separator_and_title(tmp_path_factory, rows, separator, titles):
    path = tmp_path_factory.mktemp("sheet") / "sheet.csv"
    text = pd.DataFrame(rows, columns=["FILE", "Patient"]).to_csv(sep=separator, index=False)
    path.write_text("A title\n" * titles + text + "\n\n")
    (sheet,) = read_workbook(path, {"file", "patient"}.issubset).sheets
    assert sheet.cells.to_numpy().tolist() == [list(row) for row in rows]


def test_box_csv_yolo_and_an_untidy_sheet_give_one_table(tmp_path, photos):
    root, boxes = photos
    clean = table(tmp_path, *custom(root), INDEPENDENT).objects
    assert sorted(clean[BOX].to_numpy().tolist()) == sorted(boxes[BOX].to_numpy().tolist())

    untidy = boxes.sample(frac=1, random_state=0).rename(columns={"xmin": "xmax", "xmax": "xmin"})
    untidy.loc[0, "label"] = untidy["label"][0].upper()
    (root / "boxes.csv").write_text("Boxes\n\n" + untidy.rename(columns=str.upper).to_csv(sep=";", decimal=","))
    pd.testing.assert_frame_equal(table(tmp_path, *custom(root), INDEPENDENT).objects, clean)

    (root / "boxes.csv").unlink()
    (root / "labels").mkdir()
    names = sorted(set(boxes["label"]))
    (root / "classes.txt").write_text("\n".join(names))
    for image, left, top, right, bottom, label in boxes.itertuples(index=False):
        box = (left + right) / 320, (top + bottom) / 160, (right - left) / 160, (bottom - top) / 80
        with (root / "labels" / image).with_suffix(".txt").open("a") as file:
            print(names.index(label), *box, file=file)
    pd.testing.assert_frame_equal(table(tmp_path, *custom(root), INDEPENDENT).objects, clean)

    (root / "labels/P0_0.txt").write_text("0 0.5 0.5 0.1 0.1\n9 0.5 0.5 0.1 0.1")
    with pytest.raises(UserError, match=r"P0_0\.txt, line 2"):
        table(tmp_path, *custom(root), INDEPENDENT)


def test_nothing_is_dropped_without_a_note(tmp_path, photos):
    root, _ = photos
    save(noise(1), root / "images/unlabelled.png")
    with (root / "boxes.csv").open("a") as file:
        file.write("P0_0.png,500,5,600,9,disc\nP0_1.png,1,1,9,9,disc\nP0_1.png,1,1,9,9,disc\n")
    found = crops(tmp_path, *custom(root), INDEPENDENT, "dataset.labels={ring:null,SQUARE:block}")
    assert found.rows["label"].value_counts().to_dict() == {"disc": 5, "block": 4}
    for expected in ("1 image without labels", "nor scored: 4 ring", "outside their photo", "listed twice"):
        assert expected in " ".join(found.notes)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("gone.png,1,1,9,9,disc", "no image 'gone.png'"),
        ("P0_0.png,1,one,9,9,disc", "ymin is 'one'"),
        ("P0_0.png,1,1,9,9,", "no label"),
        ("P0_0.png,1,5,1,9,9,disc", "more cells"),
    ],
)
def test_a_faulty_box_is_named_by_its_line(tmp_path, photos, row, message):
    root, _ = photos
    with (root / "boxes.csv").open("a") as file:
        file.write(row)
    with pytest.raises(UserError, match=rf"boxes\.csv, line 14: .*{message}"):
        table(tmp_path, *custom(root), INDEPENDENT)


def test_a_row_never_lands_on_a_namesake_in_another_folder(tmp_path):
    data = [*folders(tmp_path / "d", "a/1.png", "b/2.png"), INDEPENDENT]
    for other, message in (("b", "no image 'b/1.png'"), ("gone", "both fit a/1.png")):
        rows = f"image,xmin,ymin,xmax,ymax,label\na/1.png,1,1,9,9,x\n{other}/1.png,2,2,8,8,y\n"
        (tmp_path / "d/boxes.csv").write_text(rows)
        with pytest.raises(UserError, match=message):
            table(tmp_path, *data)


def test_a_second_copy_of_the_labels_is_refused(tmp_path, photos):
    root, boxes = photos
    boxes.to_csv(root / "boxes_fixed.csv")
    with pytest.raises(UserError, match=r"boxes_fixed\.csv.*boxes\.csv too"):
        table(tmp_path, *custom(root), INDEPENDENT)


@pytest.mark.parametrize(("mapping", "merged"), [("{ring:Disc}", "disc"), ("{ring:disc,disc:Disc}", "Disc")])
def test_mapped_labels_are_merged_whatever_their_case(tmp_path, photos, mapping, merged):
    found = crops(tmp_path, *custom(photos[0]), INDEPENDENT, f"dataset.labels={mapping}")
    assert found.scored_classes == [merged, "square"]


def test_a_mistyped_label_is_refused(tmp_path, photos):
    with pytest.raises(UserError, match=r"'dics'.*disc, ring, square"):
        table(tmp_path, *custom(photos[0]), INDEPENDENT, "dataset.labels={dics:cell}")


def test_crops_show_their_box_and_the_cache_follows_content(tmp_path, photos):
    root, _ = photos
    found = crops(tmp_path, *custom(root), INDEPENDENT)
    dark_centre = found.pixels(16, tmp_path)[:, 0, 8, 8] < 100
    assert (dark_centre == (found.rows["label"] != "ring")).all()

    moved = shutil.copytree(root, tmp_path / "moved")
    assert crops(tmp_path, *custom(moved), INDEPENDENT).digest == found.digest
    save(Image.new("RGB", (160, 80), "white"), moved / "images/P0_0.png")
    changed = crops(tmp_path, *custom(moved), INDEPENDENT)
    assert changed.digest != found.digest
    assert changed.pixels(16, tmp_path)[0].min() == 255


@given(st.lists(st.integers(0, 99), min_size=4, max_size=4), st.floats(0, 1))
def test_a_window_holds_its_box_and_stays_in_the_photo(corners, margin):
    box = np.sort(np.reshape(corners, (2, 2)), axis=0).reshape(1, 4) + np.array([0.0, 0, 1, 1])
    (window,) = windows_around(box, np.array([100, 100]), margin)
    assert (window[:2] >= 0).all() and (window[:2] <= box[0, :2]).all()
    assert (window[2:] <= 100).all() and (window[2:] >= box[0, 2:]).all()


@pytest.mark.parametrize("form", ["RGBA", "P", "tiff as jpg", "12 bits", "16 bits", "exif"])
def test_ordinary_image_files_give_the_same_picture(tmp_path, form):
    grey = np.tile(np.arange(0, 256, 5, dtype=np.uint8), (20, 1))
    image, path = Image.fromarray(grey), tmp_path / "image.png"
    if form == "tiff as jpg":
        path = save(image, tmp_path / "image.jpg", format="TIFF")
    elif form.endswith("bits"):
        save(Image.fromarray((grey * ((2 ** int(form[:2]) - 1) / 255)).astype(np.uint16)), path)
    elif form == "exif":
        exif = Image.Exif()
        exif[0x0112] = 6
        save(image.rotate(90, expand=True), path, exif=exif)
    else:
        save(image.convert(form), path)
    np.testing.assert_array_equal(np.asarray(decode(path)), np.dstack([grey] * 3))


def test_broken_and_huge_images_are_all_named(tmp_path):
    data = folders(tmp_path / "d", "a/cut.png", "b/fine.png")
    cut = tmp_path / "d/a/cut.png"
    cut.write_bytes(cut.read_bytes()[:900])
    (tmp_path / "d/a/empty.jpg").touch()
    save(Image.new("1", (9000, 9000)), tmp_path / "d/b/huge.png")
    with pytest.raises(UserError, match=r"cut\.png.*empty\.jpg.*huge\.png \(9000x9000 is past the limit"):
        table(tmp_path, *data, INDEPENDENT)


def test_a_patient_folder_may_have_the_name_of_its_class(tmp_path):
    for seed, name in enumerate(["0/1", "0/2", "1/1", "1/3"]):
        save(noise(seed), tmp_path / "data" / name / "a.png")
    groups = table(tmp_path, *custom(tmp_path / "data")).images["group"]
    assert groups.nunique() == 3 and groups["0/1/a.png"] == groups["1/1/a.png"]
