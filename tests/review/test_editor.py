import pytest

from tftrack.errors import InputError
from tftrack.review.editor import AnnotationEditor, Annotations

CORNERS = [[10, 10], [50, 10], [50, 40], [10, 40]]


@pytest.fixture
def editor():
    editor = AnnotationEditor(Annotations(), (100, 100), lambda annotations: None)
    editor.set_mark(None, 5, "box", CORNERS)
    editor.set_mark(None, 0, "box", CORNERS)
    return editor


def list_rows(editor):
    return [(mark.name, mark.frame, "box" if mark.has_region else mark.region) for mark in editor.annotations.marks]


def test_set_mark_replaces_mark_in_same_frame_and_keeps_target_order(editor):
    editor.set_mark("0", 9, "box", CORNERS)
    editor.set_mark("0", 9, "end")
    editor.set_mark("0", 5, "box", [[10.004, 10], [10, 40], [50, 40], [50, 10]])  # Counterclockwise.
    assert list_rows(editor) == [("0", 5, "box"), ("0", 9, "end"), ("1", 0, "box")]
    assert editor.annotations.marks[0].region == [10, 10, 50, 10, 50, 40, 10, 40]
    assert editor.annotations.marks[0].backward


def test_remove_mark_removes_target_with_its_last_box(editor):
    editor.set_mark("0", 7, "absent")
    editor.set_mark("0", 8, "box", CORNERS)
    editor.set_mark("0", 9, "end")
    editor.remove_mark("0", 5)
    assert list_rows(editor) == [("0", 7, "absent"), ("0", 8, "box"), ("0", 9, "end"), ("1", 0, "box")]
    editor.remove_mark("0", 8)
    assert list_rows(editor) == [("1", 0, "box")]


def test_undo_and_redo_restore_each_edit(editor):
    states = [editor.annotations]
    for edit in (
        lambda: editor.rename_target("0", "  red  car "),
        lambda: editor.set_calibration([[0, 0], [30, 40]], "0,5 m"),
        lambda: editor.remove_target("1"),
    ):
        edit()
        states.append(editor.annotations)
    assert (states[-1].names, states[-1].calibration) == (["red car"], "0,0,30,40,0.5m")
    for expected in reversed(states[:-1]):
        editor.undo()
        assert editor.annotations == expected
    editor.redo()
    assert editor.annotations == states[1]
    editor.remove_target("1")
    assert not editor.can_redo


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("set_mark", ("0", 9, "box", [[200, 0], [250, 0], [250, 9], [200, 9]]), "outside the 100x100 frame"),
        ("set_mark", ("0", 9, "box", [[0, 0], [9, 9], [9, 0], [0, 9]]), "crossed or concave"),
        ("set_mark", ("0", 5, "end"), "needs a box in a frame other than 5"),
        ("set_mark", ("dog", 9, "box", CORNERS), "no target named 'dog'"),
        ("rename_target", ("0", " 1"), "another target is named '1'"),
        ("rename_target", ("0", " "), "must not be empty"),
        ("set_calibration", ([[0, 0], [9, 9]], "45"), "a positive number and a unit"),
        ("set_calibration", ([[0, 0], [9, 9]], "1,200mm"), "ambiguous"),
    ],
)
def test_editor_rejects_invalid_edit(editor, method, arguments, message):
    annotations, revision = editor.annotations, editor.revision
    with pytest.raises(InputError, match=message):
        getattr(editor, method)(*arguments)
    assert (editor.annotations, editor.revision) == (annotations, revision)
