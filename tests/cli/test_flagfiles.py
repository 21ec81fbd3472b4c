from pathlib import Path

import pytest
from absl import flags

from tftrack import configs
from tftrack.cli.flagfiles import copy_flagfiles, expand_flagfiles
from tftrack.errors import InputError
from tftrack.settings import override_fields
from tftrack.training import PairConfig, TrainingConfig

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("path", ["experiments/igtrack.flags", EXPERIMENTS / "igtrack.flags"])
def test_expand_flagfiles_reads_shipped_file_from_any_directory(path):
    expanded = expand_flagfiles([f"--flagfile={path}", "--epochs=1"])
    assert {"--architecture=IGTrack", "--backbone=resnet50"} <= set(expanded) and expanded[-1] == "--epochs=1"


def test_expand_flagfiles_prefers_local_copy():
    copy_flagfiles(Path("experiments"))
    write_files({"experiments/siamrpnpp.flags": "--seed=5"})
    assert expand_flagfiles(["--flagfile", "experiments/igtrack.flags"])[:2] == ["--seed=5", "--architecture=IGTrack"]
    with pytest.raises(InputError, match="not an empty"):
        copy_flagfiles(Path("experiments"))


def test_expand_flagfiles_resolves_nested_file_against_including_file():
    write_files({"a/top.flags": "--flagfile=base.flags", "a/base.flags": "--seed=1", "base.flags": "--seed=2"})
    assert expand_flagfiles(["--flagfile=a/top.flags"]) == ["--seed=1"]


@pytest.mark.parametrize("top", ["a/experiments/top.flags", "a/experiments/ablations/top.flags", "a/top.flags"])
def test_expand_flagfiles_resolves_nested_experiments_prefix_within_copy(top):
    write_files({top: "--flagfile=experiments/agrcnn.flags", "a/experiments/agrcnn.flags": "--seed=1"})
    assert expand_flagfiles([f"--flagfile={top}"]) == ["--seed=1"]


def test_expand_flagfiles_falls_back_to_working_directory():
    write_files({"a/top.flags": "--flagfile=b/base.flags", "b/base.flags": "--seed=1"})
    assert expand_flagfiles(["--flagfile=a/top.flags"]) == ["--seed=1"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_expand_flagfiles_ignores_encoding_comments_and_padding(encoding):
    Path("a.flags").write_bytes("--seed=1 \r\n\r\n# one\r\n// two\r\n  --model_dir=runs/é x".encode(encoding))
    assert expand_flagfiles(["--flagfile=a.flags"]) == ["--seed=1", "--model_dir=runs/é x"]


@pytest.mark.parametrize("name, message", [("a.flags", "includes itself"), ("c.flags", "is not an existing file")])
def test_expand_flagfiles_rejects_invalid_include(name, message):
    write_files({"a.flags": "--flagfile=b.flags", "b.flags": f"--flagfile={name}"})
    with pytest.raises(flags.Error, match=f"'{name}', named in .*b.flags, {message}"):
        expand_flagfiles(["--flagfile=a.flags"])


@pytest.mark.parametrize("path", sorted(EXPERIMENTS.rglob("*.flags")), ids=lambda path: path.stem)
def test_shipped_flagfile_has_valid_settings(path):
    values = {}
    for argument in expand_flagfiles([f"--flagfile={path}"]):
        name, separator, value = argument.removeprefix("--").partition("=")
        values[name if separator else name.removeprefix("no")] = value if separator else not name.startswith("no")
    model_config = getattr(configs, f"{values.get('architecture', 'AGRCNN')}Config")()
    unknown_names = values.keys() - {"architecture", "model_dir", "set"}
    for config in (model_config, TrainingConfig(), PairConfig()):
        override_fields(config, {name: values[name] for name in values.keys() & vars(config)})
        unknown_names -= vars(config).keys()
    assert not unknown_names
