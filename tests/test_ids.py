"""Sheets of patients, and folders that name them."""

import openpyxl
import pytest
from label_files import draw, load, write

from urine_lab.core.errors import UserError

FILES = ["1.png", "2.png", "3.png", "4.png"]


@pytest.fixture
def read(tmp_path):
    draw(tmp_path / "data", [f"{'ab'[at % 2]}/{name}" for at, name in enumerate(FILES)])

    def with_sheet(columns, /, **settings):
        if isinstance(columns, dict):
            rows = [["file", *columns], *zip(FILES, *columns.values(), strict=True)]
            sheet = write(tmp_path / "sheet.csv", "\n".join(";".join(row) for row in rows))
        else:
            columns.save(sheet := tmp_path / "sheet.xlsx")
        return load(tmp_path / "data", metadata=str(sheet), **settings).images.sort_index(key=lambda name: name.str[2:])

    return with_sheet


def pattern_of(values):
    return "".join(map(str, values.factorize()[0]))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


@pytest.mark.parametrize("patient", ["Patient No.", "PATIENT_ID", "Patient #", "Subject", "MRN", "Pat.-Nr."])
@pytest.mark.parametrize("specimen", ["Specimen", "Sample ID", "accessionNumber"])
def test_the_usual_headers_are_known(read, patient, specimen):
    images = read({specimen: "stuv", patient: "AABB"})
    assert (pattern_of(images["group"]), pattern_of(images["specimen"])) == ("0011", "0123")


@pytest.mark.parametrize("header", ["Case", "Fallnummer", "Chart No", "Paciente", "Name"])
def test_an_unused_id_stops_until_it_is_named_or_ignored(read, header):
    columns = {"specimen": "stuv", header: "AABB"}
    with pytest.raises(UserError, match=f"the column '{header}' looks like the id"):
        read(columns)
    assert pattern_of(read(columns, columns={header: "patient"})["group"]) == "0011"
    assert pattern_of(read(columns, columns={header: None})["group"]) == "0123"


def test_ids_that_change_nothing_do_not_stop(read):
    harmless = {"ID": "1234", "Field No": "1212", "Study ID": "XXXX", "Patient name": "CCDD", "Age": "5566"}
    assert pattern_of(read({"Patient ID": "AABB", **harmless})["group"]) == "0011"


@pytest.mark.parametrize(
    "pair",
    [
        ("Müller", "Mu\u0308ller"),
        ("P12", "P\uff11\uff12"),
        ("IŞIK", "Iş\u0131k"),
        ("P-01", "p1"),
        ("A-1", "A\u20131\u200b"),
    ],
)
def test_spellings_of_one_id_share_a_group(read, pair):
    assert pattern_of(read({"patient": [*pair, "1-12", "11-2"]})["group"]) == "0012"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2,50301E+11"] * 4, "has rounded"),
        (["250301000000"] * 4, "has rounded"),
        (["A", "#N/A", "B", "B"], "line 3.*error #N/A"),
        (["A", "ditto", "B", "B"], "line 3.*is no id"),
        (["A", "", "B", ""], "line 3.*lost its merged cells"),
    ],
)
def test_ids_that_a_spreadsheet_has_damaged_are_refused(read, cells, message):
    with pytest.raises(UserError, match=message):
        read({"patient": cells, "specimen": "stuv"})


def test_merged_cells_error_cells_and_every_worksheet_are_read(read):
    header = ["file", "patient", "specimen", "age"]
    book = workbook(
        one=[header, ["1.png", "A", "s", "#N/A"], ["2.png", None, "t"]],
        two=[["Later"], header[::-1], [9, "u", 7, "3.png"], [9, "v", "007", "4.png"]],
    )
    book["one"].merge_cells("B2:B3")
    assert pattern_of(read(book)["group"]) == "0011"

    files = [["file", "specimen"], *zip(FILES, "stuv", strict=True)]
    joined = workbook(photos=files, people=[["Specimen", "Patient"], *zip("STUV", "ABBA", strict=True)])
    assert pattern_of(read(joined)["group"]) == "0110"
    with pytest.raises(UserError, match="has rounded"):
        read(workbook(one=[["file", "patient"], *([name, 2503011234567890] for name in FILES)]))


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("pixel size [µm]", "0,25"),
        ("Pixel size (nm)", "250"),
        ("pixel_size_nm", "250"),
        ("px/µm", "4"),
        ("pixel size", "250 nm"),
    ],
)
def test_a_pixel_size_has_the_unit_of_its_header_or_cell(read, header, cell):
    assert set(read({"patient": "AABB", header: [cell] * 4})["pixel_size"]) == {0.25}


@pytest.mark.parametrize(("header", "message"), [("pixel size", "no microscope has"), ("pixel size (Å)", "unit")])
def test_a_pixel_size_of_an_unclear_unit_is_refused(read, header, message):
    with pytest.raises(UserError, match=message):
        read({"patient": "AABB", header: ["250"] * 4})


def test_a_patient_sheet_in_the_folder_is_used_and_never_passed_over(tmp_path):
    draw(tmp_path / "data", ["a/1.png", "b/2.png"])
    write(tmp_path / "data/patients.csv", "file,patient\n1.png,A\n2.png,A")
    assert load(tmp_path / "data").images["group"].nunique() == 1
    with pytest.raises(UserError, match=r"patients\.csv: the column 'patient'"):
        load(tmp_path / "data", independent=True)


def test_a_deeper_level_of_folders_is_asked_about(tmp_path):
    draw(tmp_path / "data", ["a/jan/P1/1.png", "a/feb/P1/2.png", "b/feb/P2/3.png"])
    with pytest.raises(UserError, match=r"more than one level.*dataset\.group_folder=2"):
        load(tmp_path / "data")
    assert list(load(tmp_path / "data", group_folder=2).images["group"]) == ["p1", "p1", "p2"]


def test_a_column_of_codes_under_an_unknown_header_is_asked_about_where_no_patient_is_named(read):
    with pytest.raises(UserError, match="the column 'Kranker'"):
        read({"sample": "stuv", "Kranker": ["A1", "A1", "B2", "B2"]})
    with pytest.raises(UserError, match="worksheet 'key' seems to give"):
        files = [["file", "sample"], *zip(FILES, "stuv", strict=True)]
        read(workbook(photos=files, key=[["Patient", "first", "second"], ["A", "s", "t"]]))


def test_a_sheet_may_give_partitions_and_another_file_the_specimens_patients(read, tmp_path):
    write(tmp_path / "data/people.csv", "sample,patient\ns,A\nt,B\nu,A\nv,C")
    images = read({"sample": "stuv", "split": ["train", "test", "train", "Validation"]})
    assert pattern_of(images["group"]) == "0102" and list(images["partition"]) == ["train", "test", "train", "val"]
