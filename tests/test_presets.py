import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from helpers import config, crops, noise, plan, save, table

from urine_lab.core.errors import UserError
from urine_lab.data.locate import download
from urine_lab.data.synthetic import SUBSTANCES


@pytest.fixture
def serve():
    servers = []

    def start(folder):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()


def test_a_download_is_verified_and_resumes(tmp_path, serve):
    published, target, manifest = tmp_path / "published", tmp_path / "data/set", tmp_path / "manifest.csv"
    files = [save(noise(number), published / f"images/{number}.png") for number in range(2)]
    manifest.write_text("".join(f"images/{f.name},{hashlib.sha256(f.read_bytes()).hexdigest()}\n" for f in files))
    url = serve(published)

    save(noise(9), files[1])
    with pytest.raises(UserError, match=r"1\.png is not the published file"):
        download(url, manifest, target)
    files[1].unlink()
    with pytest.raises(UserError, match=r"Could not download .*1\.png.*404"):
        download(url, manifest, target)
    assert not target.exists()

    save(noise(1), files[1])
    files[0].unlink()
    download(url, manifest, target)
    assert sorted(path.name for path in target.rglob("*.png")) == ["0.png", "1.png"]


def test_umid_is_downloaded_where_it_is_missing(tmp_path, serve, real_data, monkeypatch):
    monkeypatch.delenv("URINE_LAB_DATA")
    monkeypatch.chdir(tmp_path)
    found = crops(tmp_path, "dataset=umid", f"dataset.download_url='{serve(real_data / 'umid')}'")
    assert found.root == tmp_path / "data/umid"
    assert found.rows["label"].value_counts().to_dict() == {"rbc": 1556, "pus": 986, "ep": 437}


def test_umid_keeps_repeated_fields_together_and_its_official_split_is_leaky(tmp_path, real_data):
    images = table(tmp_path, "dataset=umid").images
    fields = pd.read_csv(real_data / "umid-repeated-fields.csv")
    assert images["group"]["images/" + fields["image"]].groupby(fields["field"].to_numpy()).nunique().max() == 1
    assert images["partition"].value_counts().to_dict() == {"train": 268, "test": 60, "val": 38}

    planned = plan(tmp_path, "dataset=umid", "split=repeated,official")
    assert [(part.level, part.leaky) for part in planned.study.comparisons] == [("field", False), ("image", True)]
    refit = plan(tmp_path, "dataset=umid", "split=official")
    refit = refit.refit(refit.study.comparisons[0].arms[0], {"temperature": 1.0}).job
    assert set(refit.data.rows["partition"].iloc[refit.train]) == {"train", "val"}


def test_urised2k_has_four_classes_or_seven_by_specimen(tmp_path, real_data):
    four = crops(tmp_path, "dataset=urised2k").rows
    expected = {"erythrocyte": 7313, "leukocyte": 2370, "epithelial": 670, "crystal": 405}
    assert four["label"].value_counts().to_dict() == expected
    assert four["group"].nunique() == 45
    assert len(crops(tmp_path, "dataset=urised2k_seven").scored_classes) == 7


def test_pollen23e_joins_its_duplicate(tmp_path, real_data):
    found = crops(tmp_path, "dataset=pollen23e")
    assert (len(found.rows), found.rows["group"].nunique(), len(found.scored_classes)) == (801, 800, 23)


def test_tuncer_says_where_to_get_it_and_reads_its_layout(tmp_path, monkeypatch):
    monkeypatch.setenv("URINE_LAB_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=r"github\.com/ttuncer/urinedataset"):
        table(tmp_path, "dataset=tuncer")
    for seed, name in enumerate(["Yeast", "Crystal"]):
        save(noise(seed), tmp_path / "tuncer" / name / name / "1.jpg")
    assert crops(tmp_path, "dataset=tuncer").scored_classes == ["Crystal", "Yeast"]


def test_the_synthetic_hierarchy_is_that_of_the_renderer():
    hierarchy = config().dataset.hierarchy
    assert {fine: coarse for coarse, members in hierarchy.items() for fine in members} == SUBSTANCES


def test_results_of_the_transfer_preset_are_marked_on_the_data_that_chose_it(tmp_path, real_data):
    def leaky(*overrides):
        return [part.leaky for part in plan(tmp_path, "dataset=urised2k", *overrides).study.comparisons]

    assert leaky("model=classifier_transfer", "split=repeated,held_out") == [True, False]
    assert leaky("aug=all,transfer", "split.index=1") == [True]
