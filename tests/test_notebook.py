import re
from pathlib import Path

import pytest


def test_notebook_runs_all_cells(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(Path(__file__).parents[1] / "notebooks" / "tftrack.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=900)
    nbformat.write(notebook, tmp_path / "executed.ipynb")

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    displayed = [output.get("data", {}) for output in outputs]
    assert any("data:video/mp4;base64" in data.get("text/html", "") for data in displayed)
    assert any("image/png" in data for data in displayed)
    assert any(re.search(r'<iframe[^>]* src="http://127.0.0.1:', data.get("text/html", "")) for data in displayed)
    printed = "".join(output.get("text", "") for output in outputs)
    assert float(re.search(r"fine-tuned: success AUC (\S+)", printed)[1]) > 0.5
    assert float(re.search(r"Corner error: (\S+)", printed)[1]) < 8
