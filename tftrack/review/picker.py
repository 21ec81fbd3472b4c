"""The box picker: the page on one frame, in which the user marks the targets of a `tftrack-track` run."""

import sys
import threading

import numpy as np
from flask import Blueprint, Response, after_this_request
from numpy.typing import ArrayLike

from tftrack.errors import InputError
from tftrack.io.marks import Mark
from tftrack.io.sources.base import Frame, Source
from tftrack.pipeline.outputs import log_message
from tftrack.regions import box_to_polygon, polygon_to_box
from tftrack.review.editor import COORDINATE_DECIMALS, Annotations
from tftrack.review.routes import add_command, create_editing_routes, get_field
from tftrack.review.server import ReviewServer, can_open_browser, open_browser, wait_for_event
from tftrack.review.session import Json, Session, encode_frame

_BOX_FLAG_HINT = "pass --box=x,y,w,h in pixels; --first_frame=frame.png saves the frame with a coordinate grid"


class PickerSession(Session):
    """Holds one frame in memory, so its source may be a camera or a stream."""

    def __init__(self, source: Source, frame: Frame) -> None:
        super().__init__(source.name, frame, source.fps, source.pixel_aspect_ratio, Annotations())
        self._frame = frame
        self.is_confirmed = False
        self.closed = threading.Event()

    def get_state(self, known_revision: int | None = None) -> Json:
        return super().get_state(known_revision) | {"is_picker": True}

    def read_frames(self, indices: range, max_side: int | None = None) -> list[Json]:
        return [encode_frame(self._frame, max_side)]


def create_picker_routes(session: PickerSession) -> Blueprint:
    def close_picker() -> None:
        session.is_confirmed = get_field("is_confirmed", bool)

        @after_this_request
        def signal_after_response(response: Response) -> Response:
            response.call_on_close(session.closed.set)  # The process may exit as soon as the event is set.
            return response

    routes = create_editing_routes(session)
    add_command(routes, session, "/close", close_picker)
    return routes


def select_marks(source: Source, frame: Frame) -> list[Mark]:
    """Serves the picker for `frame` of `source`, and returns the marks that the user confirms."""
    # A script without a box must fail, not wait for a user.
    if not (can_open_browser() or sys.stderr.isatty()):
        raise InputError(f"no box was given, and there is no browser or terminal to ask for one in: {_BOX_FLAG_HINT}")
    session = PickerSession(source, frame)
    with ReviewServer(create_picker_routes(session)) as server:
        log_message(f"No box was given. Draw one at {server.url}")
        if can_open_browser():
            open_browser(server.url)
        else:
            log_message(f"{server.describe_forwarding()}. Or press Ctrl-C and {_BOX_FLAG_HINT}")
        wait_for_event(session.closed)
    if not (session.is_confirmed and session.marks):
        raise InputError("no box was drawn")
    marks = [Mark(mark.name, _simplify_region(mark.region)) for mark in session.marks]
    box_flags = ("--box=" + ",".join(f"{value:.10g}" for value in np.ravel(mark.region)) for mark in marks)
    has_names = any(mark.name != str(index) for index, mark in enumerate(marks))
    log_message(f"To repeat this run{' with numbers as names' if has_names else ''}, pass {' '.join(box_flags)}")
    return marks


def _simplify_region(corners: ArrayLike) -> ArrayLike:
    """Returns x, y, w, h if that describes the same corners."""
    polygon = np.reshape(corners, (4, 2))
    box = polygon_to_box(polygon).round(COORDINATE_DECIMALS)
    return box if np.allclose(box_to_polygon(box), polygon, rtol=0) else corners
