import io
import json
import re
import tarfile
import zipfile
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from fake_trackers import StaticTracker, ThresholdTracker
from matplotlib.figure import Figure

from tftrack.errors import InputError
from tftrack.evaluation import Benchmark, run
from tftrack.evaluation.report import write_report
from tftrack.evaluation.report.overwrite import check_replaceable
from tftrack.evaluation.results import RunRecord

MARKUP_NAME = "_<script>$\\x$ & 追跡"
RELEASED_DIRECTORY = Path(__file__).parents[1] / "presets" / "released"


@pytest.mark.parametrize(
    ("kind", "expected_plots", "key"),
    [
        ("folder", ["normalized_precision", "precision", "success"], "success_auc"),
        ("got10k", ["success"], "ao"),
        ("vot2016", ["accuracy_robustness", "expected_overlap"], "accuracy"),
    ],
)
def test_write_report_is_self_contained_and_escapes_names(kind, expected_plots, key, square_clips, tmp_path):
    benchmark = Benchmark.load(f"{kind}:{square_clips}")
    run(benchmark, StaticTracker, tmp_path / "static")
    run(benchmark, ThresholdTracker, tmp_path / "exact")
    RunRecord(trained_on="<b>squares</b>").write(tmp_path / "exact")
    ranked = write_report(benchmark, {"static": tmp_path / "static", MARKUP_NAME: tmp_path / "exact"}, tmp_path)

    assert [tracker.name for tracker in ranked] == [MARKUP_NAME, "static"]
    assert json.loads((tmp_path / "metrics.json").read_text())[MARKUP_NAME][key] > 0.95
    assert "NaN" not in (tmp_path / "details.json").read_text()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and escape(MARKUP_NAME) in page and escape("<b>squares</b>") in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert re.search(r"<b>moving</b>: lost at frame (9|10)<", page)
    assert sorted(path.stem for path in (tmp_path / "plots").iterdir()) == expected_plots
    for path in (tmp_path / "plots").iterdir():
        assert MARKUP_NAME in "".join(ElementTree.parse(path).getroot().itertext())

    write_report(benchmark, {"renamed": tmp_path / "static"}, tmp_path)
    assert list(json.loads((tmp_path / "metrics.json").read_text())) == ["renamed"]


def render_unrelated_plot():
    figure, buffer = Figure(), io.StringIO()
    axes = figure.add_subplot(title="Success")
    axes.plot([0, 1], label="[0.696] SiamRPN++")
    axes.legend()
    axes.grid()
    figure.savefig(buffer, format="svg")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("report.html", "<p>Notes on tftrack</p>", id="page"),
        pytest.param("metrics.json", '{"classifier": {"accuracy": 0.9, "precision": 0.8}}', id="similar-metrics"),
        pytest.param("metrics.json", '{"loss": 0.1}', id="flat-metrics"),
        pytest.param("details.json", "not JSON", id="details"),
        pytest.param("plots/success.svg", render_unrelated_plot(), id="plot"),
    ],
)
def test_write_report_rejects_unrelated_file(name, content, square_clips, tmp_path):
    benchmark, output = Benchmark.load(f"folder:{square_clips}"), tmp_path / "report"
    run(benchmark, StaticTracker, tmp_path / "static")
    (output / "plots").mkdir(parents=True)
    (output / name).write_text(content)
    with pytest.raises(InputError, match=f"{Path(name).name} is not an output of tftrack-eval"):
        write_report(benchmark, {"static": tmp_path / "static"}, output)
    assert [path.read_text() for path in output.rglob("*.*")] == [content]


@pytest.mark.parametrize(("content", "overwrite"), [("", False), ("unrelated", True)])
def test_write_report_replaces_empty_file_or_with_overwrite(content, overwrite, square_clips, tmp_path):
    benchmark = Benchmark.load(f"folder:{square_clips}")
    run(benchmark, StaticTracker, tmp_path / "static")
    (tmp_path / "report.html").write_text(content)
    write_report(benchmark, {"static": tmp_path / "static"}, tmp_path, overwrite)
    assert "Ranking" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("archive_path", sorted(RELEASED_DIRECTORY.glob("*.tar.xz")), ids=lambda path: path.name)
def test_write_report_replaces_report_of_earlier_release(archive_path, square_clips, tmp_path):
    with tarfile.open(archive_path) as archive:
        archive.extractall(tmp_path, filter="data")
    output = tmp_path / "evaluation"
    assert (output / "report.html").is_file() and (output / "plots/success.svg").is_file()
    benchmark = Benchmark.load(f"folder:{square_clips}")
    run(benchmark, StaticTracker, tmp_path / "static")
    write_report(benchmark, {"static": tmp_path / "static"}, output)
    assert list(json.loads((output / "metrics.json").read_text())) == ["static"]


def test_check_replaceable_accepts_only_submission_archives(extract_archive, tmp_path):
    benchmark = Benchmark.load(f"got10k:{extract_archive('layouts.tar.gz') / 'got10k'}")
    run(benchmark, StaticTracker, tmp_path / "static")
    [tracker] = write_report(benchmark, {"static": tmp_path / "static"}, tmp_path)
    tracker.results.write_submission(tmp_path / "static.zip")
    check_replaceable(benchmark, ["static"], tmp_path)
    with zipfile.ZipFile(tmp_path / "static.zip", "w") as archive:
        archive.writestr("weights.h5", "unrelated")
    with pytest.raises(InputError, match="static.zip is not an output"):
        check_replaceable(benchmark, ["static"], tmp_path)
