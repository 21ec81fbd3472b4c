"""The page's JSON API. A route that changes something answers with the new state."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, abort, jsonify, request, send_file

from tftrack.errors import InputError
from tftrack.review.editor import AnnotationEditor
from tftrack.review.session import Json, Session
from tftrack.review.video_session import VideoSession

MAX_BATCH_SIZE = 16  # Frames per request.
MAX_BIN_COUNT = 10_000
MAX_FRAME_COUNT = 10**9


def create_editing_routes(session: Session) -> Blueprint:
    """Returns the routes that the review and the box picker share."""
    routes = Blueprint("api", __name__)

    @routes.get("/state")
    def get_state() -> Json:
        return session.get_state(request.args.get("revision", type=int))

    @routes.get("/frames")
    def read_frames() -> list[Json]:
        max_side = _parse_argument("max_side", 0, 0, MAX_FRAME_COUNT)
        return session.read_frames(_parse_frame_range(MAX_BATCH_SIZE), max_side)

    def add_edit(path: str, method: Callable[..., None], **field_types: Any) -> None:
        def apply_edit() -> None:
            fields = {name: get_field(name, field_type) for name, field_type in field_types.items()}
            if not 0 <= fields.get("frame", 0) < session.frame_count:
                raise InputError(f"frame must be from 0 to {session.frame_count - 1}, got {fields['frame']}")
            with session.edit() as editor:
                method(editor, **fields)

        add_command(routes, session, path, apply_edit)

    add_edit("/marks", AnnotationEditor.set_mark, name=str | None, frame=int, kind=str, polygon=list | None)
    add_edit("/marks/remove", AnnotationEditor.remove_mark, name=str, frame=int)
    add_edit("/targets/rename", AnnotationEditor.rename_target, name=str, new_name=str)
    add_edit("/targets/remove", AnnotationEditor.remove_target, name=str)
    add_edit("/calibration", AnnotationEditor.set_calibration, points=list, length=str)
    add_edit("/calibration/remove", AnnotationEditor.remove_calibration)
    add_edit("/undo", AnnotationEditor.undo)
    add_edit("/redo", AnnotationEditor.redo)
    return routes


def create_review_routes(session: VideoSession) -> Blueprint:
    routes = create_editing_routes(session)

    @routes.get("/frame_count")
    def count_frames() -> Response:
        return jsonify(session.count_frames())

    @routes.get("/poses")
    def read_poses() -> list[list[Json]]:
        return session.read_poses(_parse_frame_range(MAX_BATCH_SIZE))

    @routes.get("/timeline")
    def read_timeline() -> Json:
        bin_count = _parse_argument("bin_count", 1, 1, MAX_BIN_COUNT)
        return session.read_timeline(_parse_frame_range(MAX_FRAME_COUNT), bin_count)

    @routes.get("/exports/<int:index>")
    def download_export(index: int) -> Response:
        if index >= len(session.exported_paths):
            abort(404)
        return send_file(session.exported_paths[index].absolute(), as_attachment=True)

    add_command(routes, session, "/tracking/start", session.start_tracking)
    add_command(routes, session, "/tracking/cancel", session.tracking_task.cancel)
    add_command(routes, session, "/export/start", lambda: session.start_export(get_field("kind", str)))
    add_command(routes, session, "/export/cancel", session.export_task.cancel)
    return routes


def add_command(routes: Blueprint, session: Session, path: str, run_command: Callable[[], object]) -> None:
    def handle_request() -> Json:
        run_command()
        return session.get_state()

    routes.add_url_rule(path, path, handle_request, methods=["POST"])


def get_field(name: str, field_type: Any) -> Any:
    """Returns a field of the request's JSON object, after checking its type. A missing field is None."""
    body = request.get_json()
    value = body.get(name) if isinstance(body, dict) else None
    if not isinstance(value, field_type):
        raise InputError(f"{name} must be {getattr(field_type, '__name__', field_type)}, got {value!r:.80}")
    return value


def _parse_argument(name: str, default: int, minimum: int, maximum: int) -> int:
    value = request.args.get(name, type=int) if name in request.args else default
    if value is None or not minimum <= value <= maximum:
        raise InputError(f"{name} must be an integer from {minimum} to {maximum}, got {request.args[name]!r:.80}")
    return value


def _parse_frame_range(max_count: int) -> range:
    """Parses the query's `first`, `count` and `stride`."""
    first, stride = _parse_argument("first", 0, 0, MAX_FRAME_COUNT), _parse_argument("stride", 1, 1, MAX_FRAME_COUNT)
    return range(first, first + stride * _parse_argument("count", 1, 1, max_count), stride)
