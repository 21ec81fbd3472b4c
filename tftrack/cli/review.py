"""Opens a local page in which to mark targets in a video, track them, correct the tracks and export them.

    tftrack-review clip.mp4

Every edit is saved at once in the --boxes file, from which tftrack-track reproduces the track. Ctrl-C stops the server.
"""

import threading
from contextlib import suppress
from pathlib import Path

from absl import flags

from tftrack.cli import tracking_flags
from tftrack.cli.program import run_program
from tftrack.errors import InputError
from tftrack.pipeline.outputs import log_message
from tftrack.review.routes import create_review_routes
from tftrack.review.server import ReviewServer, can_open_browser, open_browser, wait_for_event
from tftrack.review.video_session import ReviewOptions, open_video_session

BOXES = flags.DEFINE_string("boxes", None, "The file to load and save marks in. Default: NAME.boxes.csv by the video.")
PORT = flags.DEFINE_integer("port", 0, "The port on 127.0.0.1. 0 selects a free one.")
BROWSER = flags.DEFINE_bool("browser", True, "Open the page in the default browser.")
OVERWRITE = flags.DEFINE_bool("overwrite", False, "Let an export replace an unrelated or an unfinished file.")
flags.adopt_module_key_flags(tracking_flags)


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise InputError(f"expected one video or directory of images, got {len(argv) - 1} (see --help)")
    tracking_flags.configure_opencv()
    options = ReviewOptions(
        **tracking_flags.parse_source_options(),
        **tracking_flags.parse_tracking_options(),
        flags=tracking_flags.list_present_flags(),
        overwrite=OVERWRITE.value,
    )
    boxes_path = Path(BOXES.value).expanduser() if BOXES.value else None
    with (
        open_video_session(Path(argv[1]), boxes_path, options) as session,
        ReviewServer(create_review_routes(session), PORT.value) as server,
        suppress(KeyboardInterrupt),  # The normal way to stop.
    ):
        print(server.url, flush=True)
        log_message(f"Open this URL. Edits are saved in {session.storage.boxes_path}. Ctrl-C stops the server")
        if not can_open_browser():
            log_message(server.describe_forwarding())
        elif BROWSER.value:
            open_browser(server.url)
        wait_for_event(threading.Event())


def run() -> None:
    run_program(main)


if __name__ == "__main__":
    run()
