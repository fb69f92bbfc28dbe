"""The example notebook, in a real kernel. test_docs.py follows the tutorial, like every other page."""

import nbformat
from helpers import ROOT, TINY, custom, seed_store
from nbclient import NotebookClient


def test_the_notebook_is_stored_without_outputs_and_runs(shapes, tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "docs/example.ipynb", 4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    (training,) = (cell for cell in notebook.cells if "urine_lab.run(" in cell.source)
    for theirs, ours in (
        ("dataset=umid", custom(shapes)),
        ("trainer.steps=150", TINY),
        ("split.index=0,1,2", ["split.index=0"]),
    ):
        assert f'"{theirs}"' in training.source
        training.source = training.source.replace(f'"{theirs}"', f"*{ours}")

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": seed_store(tmp_path)}}).execute()
    shown = {
        kind: own
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        for kind, own in output.get("data", {}).items()
    }
    assert "image/png" in shown and "<td>none</td>" in shown["text/html"]
    assert "The study compared 2 arms" in shown["text/markdown"]
