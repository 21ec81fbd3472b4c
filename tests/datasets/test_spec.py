from pathlib import Path

import pytest

from tftrack.datasets import KINDS, DatasetSpec, load, parse_spec
from tftrack.errors import InputError


def test_parse_spec_reads_options():
    spec = parse_spec("GOT10k:C:/data/got?split=train&exclude=excluded.txt&weight=2.5")
    assert spec == DatasetSpec("got10k", Path("C:/data/got"), 2.5, "train", Path("excluded.txt"))


def test_parse_spec_accepts_synthetic_without_path():
    assert parse_spec("synthetic?weight=3") == DatasetSpec("synthetic", weight=3)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("data/otb", "KIND:PATH"),
        ("otb", "requires a path"),
        ("synthetic:data", "takes no path"),
        ("otb:data?split=train", "not an option of otb"),
        ("vid:data?weight=0", "positive number"),
        ("vid:data?weight=nan", "positive number"),
        ("vid:data?split=train&split=val", "repeated"),
        ("voc:data?parts=heads", "parts must be 1 or 0, got 'heads'"),
        ("folder:data?intensity_range=9:1", "LOW < HIGH"),
    ],
)
def test_parse_spec_rejects_invalid_text(spec, message):
    with pytest.raises(InputError, match=message):
        parse_spec(spec)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "synthetic"])
def test_load_rejects_wrong_layout(kind, tmp_path):
    with pytest.raises(InputError, match=f"does not have the {kind} layout: expected"):
        load(f"{kind}:{tmp_path}")
    with pytest.raises(InputError, match="is not a directory"):
        load(f"{kind}:{tmp_path / 'absent'}")
