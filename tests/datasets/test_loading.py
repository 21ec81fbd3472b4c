import pytest

from tftrack.datasets import load
from tftrack.datasets.index import get_cache_directory
from tftrack.datasets.readers import directory
from tftrack.errors import InputError


@pytest.fixture
def spec(write_text, write_frames, tmp_path, monkeypatch):
    monkeypatch.setenv("TFTRACK_CACHE", str(tmp_path / "cache"))
    for name in "ab":
        write_frames(f"data/{name}", [1, 2])
        write_text(f"data/{name}.txt", "3,5,10,8\n" * 2)
    return f"folder:{tmp_path / 'data'}"


def test_load_caches_index_outside_data_directory(spec, tmp_path, monkeypatch):
    files = set((tmp_path / "data").rglob("*"))
    load(spec)
    monkeypatch.delattr(directory, "read_target_sequences")
    assert [sequence.name for sequence in load(spec + "?weight=2")] == ["a", "b"]
    assert set((tmp_path / "data").rglob("*")) == files


def test_load_rebuilds_index_after_change(spec, write_text, tmp_path):
    load(spec)
    write_text("data/b.txt", "20,5,10,8\n" * 2)
    assert load(spec)[1].polygons[0, 0, 0] == 20
    (tmp_path / "data/a/0002.jpg").unlink()
    with pytest.raises(InputError, match="a has 1 frames but 2"):
        load(spec)


def test_load_tolerates_corrupt_or_unwritable_cache(spec, write_text, monkeypatch):
    load(spec)
    [cache_path] = get_cache_directory().iterdir()
    cache_path.write_bytes(cache_path.read_bytes()[:200])
    assert len(load(spec)) == 2
    monkeypatch.setenv("TFTRACK_CACHE", str(write_text("a_file", "")))
    assert len(load(spec)) == 2


def test_load_excludes_listed_videos(spec, write_text):
    excluded = write_text("excluded.txt", "A\nelsewhere\n")
    assert [sequence.name for sequence in load(f"{spec}?exclude={excluded}")] == ["b"]
    excluded.write_text("elsewhere\n")
    with pytest.raises(InputError, match="matches nothing"):
        load(f"{spec}?exclude={excluded}")


def test_load_skips_few_unreadable_masks_and_rejects_many(write_text, write_frames, tmp_path, caplog):
    for name in ("images", "masks"):
        write_frames(name, range(1, 21))
    write_text("masks/0003.jpg", "truncated")
    assert len(load(f"masks:{tmp_path}")) == 19
    assert "1 of 20 images" in caplog.text
    write_text("masks/0004.jpg", "truncated")
    with pytest.raises(InputError, match="2 of 20 images .* unreadable.*0003.jpg"):
        load(f"masks:{tmp_path}")
