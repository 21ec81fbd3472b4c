import numpy as np
import pytest

from tftrack.datasets import load
from tftrack.datasets.readers import otb_catalog
from tftrack.errors import InputError
from tftrack.regions import polygon_to_box

BOX = "3,5,10,8\n"


def test_otb_converts_real_data_to_0_based(extract_archive):
    crossing, man = load(f"otb:{extract_archive('layouts.tar.gz') / 'otb'}")
    assert (crossing.name, len(crossing), man.name, len(man)) == ("Crossing", 120, "Man", 134)
    assert polygon_to_box(crossing.polygons[0]).tolist() == [204, 150, 17, 50]
    assert (crossing.frame(-1).shape, man.attributes) == ((240, 360, 3), ("IV",))


@pytest.mark.parametrize(
    ("name", "file_numbers", "row_count", "first_number", "length"),
    [
        ("David", range(1, 771), 471, 300, 471),
        ("Diving", range(1, 232), 215, 1, 215),
        ("Football1", range(1, 82), 74, 1, 74),
        ("Freeman3", range(1, 475), 460, 1, 460),
        ("Freeman4", range(1, 298), 283, 1, 283),
        ("BlurCar1", range(247, 260), 13, 247, 13),
        ("Tiger1", range(1, 355), 354, 6, 349),
    ],
)
def test_otb_applies_frame_ranges(
    name, file_numbers, row_count, first_number, length, write_text, write_frames, tmp_path
):
    write_frames(f"{name}/img", file_numbers)
    write_text(f"{name}/groundtruth_rect.txt", BOX * row_count)
    [sequence] = load(f"otb:{tmp_path}")
    assert (len(sequence), sequence.frame(0)[0, 0, 0]) == (length, first_number % 250)


def test_otb_yields_sequence_per_target(write_text, write_frames, tmp_path):
    for video, first_target in (("Human4", ""), ("Jogging", BOX * 2)):
        write_frames(f"{video}/img", [1, 2], "{:05}.jpg")
        write_text(f"{video}/groundtruth_rect.1.txt", first_target)
        write_text(f"{video}/groundtruth_rect.2.txt", BOX * 2)
    assert sorted(sequence.name for sequence in load(f"otb:{tmp_path}")) == ["Human4-2", "Jogging-1", "Jogging-2"]
    with pytest.raises(InputError, match="49 of the 51 names in otb2013 are missing"):
        load(f"otb2013:{tmp_path}")


def test_otb_catalog_matches_published_counts(extract_archive):
    root = extract_archive("reference.tar.gz") / "otb100"
    assert [len(load(f"{kind}:{root}")) for kind in ("otb2013", "otb50", "otb100")] == [51, 50, 100]
    tags = [tag for sequence in load(f"otb100:{root}") for tag in sequence.attributes]
    assert [tags.count(tag) for tag in otb_catalog.ATTRIBUTES] == [38, 64, 49, 44, 29, 39, 51, 63, 14, 31, 9]


def test_otb_rejects_frame_count_mismatch(write_text, write_frames, tmp_path):
    write_frames("Deer/img", [1, 2, 3])
    write_text("Deer/groundtruth_rect.txt", BOX * 2)
    with pytest.raises(InputError, match="Deer has 3 frames but 2 annotations"):
        load(f"otb:{tmp_path}")


def test_vot_reads_polygons(extract_archive):
    [bag] = load(f"vot2016:{extract_archive('layouts.tar.gz') / 'vot'}")
    assert (len(bag), bag.upright, bag.frame(195).shape) == (196, False, (360, 480, 3))
    assert bag.polygons[0, :2].tolist() == [[334.02, 128.36], [438.19, 188.78]]


def test_vot_reads_color_directory_and_rejects_missing_sequence(write_text, write_frames, tmp_path):
    write_frames("sequences/ants1/color", [1, 2], "{:08}.jpg")
    write_text("sequences/ants1/groundtruth.txt", BOX * 2)
    assert load(f"vot2019:{tmp_path}")[0].frame(1)[0, 0, 0] == 2
    write_text("sequences/list.txt", "ants1\nants3\n")
    with pytest.raises(InputError, match="missing, such as ants3"):
        load(f"vot2019:{tmp_path}")


def test_got10k_test_split_labels_first_frame_only(extract_archive):
    [sequence] = load(f"got10k:{extract_archive('layouts.tar.gz') / 'got10k'}")
    assert sequence.present.tolist() == sequence.labeled.tolist() == [True] + [False] * 7


def test_got10k_selects_split_and_marks_covered_frames_absent(write_text, write_frames, tmp_path):
    for split in ("train", "val"):
        write_frames(f"{split}/{split}_1", [1, 2, 3])
        write_text(f"{split}/{split}_1/groundtruth.txt", BOX * 3)
        write_text(f"{split}/{split}_1/cover.label", "8\n0\n3\n")
        write_text(f"{split}/{split}_1/meta_info.ini", "[METAINFO]\nresolution: (32, 24)\n")
    [sequence] = load(f"got10k:{tmp_path}?split=val")
    assert (sequence.name, sequence.size, sequence.present.tolist()) == ("val_1", (32, 24), [True, False, True])
    assert sequence.labeled.all()
    with pytest.raises(InputError, match="select one with"):
        load(f"got10k:{tmp_path}")


def test_lasot_selects_split_and_marks_absent_frames(write_text, write_frames, tmp_path):
    for name in ("cat-1", "cat-2"):
        write_frames(f"cat/{name}/img", range(1, 5))
        write_text(f"cat/{name}/groundtruth.txt", BOX * 4)
        write_text(f"cat/{name}/full_occlusion.txt", "0,1,0,0")
        write_text(f"cat/{name}/out_of_view.txt", "0,0,0,1")
    write_text("testing_set.txt", "cat-1\n")
    write_text("training_set.txt", "cat-2\n")
    [sequence] = load(f"lasot:{tmp_path}?split=test")
    assert (sequence.name, np.flatnonzero(sequence.present).tolist()) == ("cat-1", [0, 2])
    with pytest.raises(InputError, match="training and test videos"):
        load(f"lasot:{tmp_path}")
