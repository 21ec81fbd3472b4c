"""Runs models on a benchmark, scores existing results, or both, and writes one report.

  tftrack-eval --dataset=otb100:data/otb --model=agrcnn_mobile --results=results/SiamFC --output=report

Repeating the command resumes an interrupted run.
"""

from pathlib import Path

from absl import flags

import tftrack
from tftrack.atomic import lock_output
from tftrack.cli.program import parse_settings, run_program
from tftrack.cpu import count_usable_cores
from tftrack.datasets import KINDS
from tftrack.errors import InputError
from tftrack.evaluation import Benchmark, Protocol, score
from tftrack.evaluation.report.overwrite import check_replaceable
from tftrack.evaluation.report.writer import format_ranking, write_report
from tftrack.evaluation.runner import run_model

DATASET = flags.DEFINE_string("dataset", None, f"KIND:PATH[?split=NAME]. The kinds are {', '.join(KINDS[:-1])}.")
MODEL = flags.DEFINE_multi_string("model", [], "Comma-separated preset names or model directories to run.")
RESULTS = flags.DEFINE_multi_string("results", [], "Comma-separated results directories to score, one per tracker.")
OUTPUT = flags.DEFINE_string("output", None, "The directory for the report and the models' results.")
OVERWRITE = flags.DEFINE_bool("overwrite", False, "Also replace files in --output that tftrack-eval did not write.")
PROTOCOL = flags.DEFINE_enum(
    "protocol", None, list(map(str, Protocol)), "Default: reset for VOT, otherwise ope.", case_sensitive=False
)
SET = flags.DEFINE_multi_string("set", [], "name=value: overrides a tracking setting of every model.")
WORKERS = flags.DEFINE_integer("workers", None, "Number of processes. Default: one per core.", lower_bound=1)


def main(argv: list[str]) -> None:
    model_names, result_paths = _split_at_commas(MODEL.value), _split_at_commas(RESULTS.value)
    if argv[1:]:
        raise InputError(f"unexpected argument {argv[1]!r}: separate several models or results with commas")
    if not (DATASET.value and OUTPUT.value and (model_names or result_paths)):
        raise InputError("required flags: --dataset=KIND:PATH, --output=DIR, and --model=NAME or --results=DIR")
    if SET.value and not model_names:
        raise InputError("--set applies to --model, and cannot change --results")
    output_directory, settings = Path(OUTPUT.value).expanduser(), parse_settings(SET.value)
    models = [tftrack.presets.locate_model(name) for name in model_names]
    named_results = [(model.name, output_directory / "results" / model.name) for model in models]
    named_results += [(_get_tracker_name(Path(path)), Path(path).expanduser()) for path in result_paths]
    names = [name for name, _ in named_results]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two trackers are named {duplicates[0]}: rename one of their directories")

    with lock_output(output_directory, is_directory=True):
        # Validate every input first, because running a model can take hours.
        benchmark = Benchmark.load(DATASET.value, PROTOCOL.value)
        if not OVERWRITE.value:
            check_replaceable(benchmark, names, output_directory)
        for model in models:
            tftrack.Tracker(model.path, settings=settings)
        for path in result_paths if models else ():
            score(benchmark, Path(path).expanduser())

        results = dict(named_results)
        for model in models:
            run_model(benchmark, model.path, settings, results[model.name], WORKERS.value or count_usable_cores())
        trackers = write_report(benchmark, results, output_directory, OVERWRITE.value)
        print(format_ranking(trackers))
        for tracker in trackers if benchmark.needs_submission else ():
            tracker.results.write_submission(archive_path := output_directory / f"{tracker.name}.zip")
            print(f"For GOT-10k's server: {archive_path}")
    print(f"Report: {output_directory / 'report.html'}")


def _split_at_commas(values: list[str]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]


def _get_tracker_name(results_directory: Path) -> str:
    """Returns the directory's name. Only `.` and `..` are resolved, so a symlink keeps its own name."""
    return results_directory.name if results_directory.name.strip(".") else results_directory.resolve().name


def run() -> None:
    run_program(main)


if __name__ == "__main__":
    run()
