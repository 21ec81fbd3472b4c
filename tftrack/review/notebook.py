"""Shows the page in the output of a Jupyter or Colab cell."""

import atexit
import sys
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from tftrack.io.marks import Mark
from tftrack.review.routes import create_review_routes
from tftrack.review.server import ReviewServer
from tftrack.review.video_session import ReviewOptions, open_video_session

_open_reviews: dict[Path, "NotebookReview"] = {}  # By video.


class NotebookReview:
    """A server that runs in the kernel's background until it is closed.

    Attributes:
        boxes_path: the file that the page saves its edits in.
    """

    def __init__(self, video: Path, boxes_path: Path | None, model: str | None) -> None:
        options = ReviewOptions(model, flags=[f"--model={model}"] if model else [])
        with ExitStack() as stack:
            self._session = stack.enter_context(open_video_session(video, boxes_path, options))
            self.server = stack.enter_context(ReviewServer(create_review_routes(self._session)))
            self._stack = stack.pop_all()
        self.boxes_path = self._session.storage.boxes_path
        atexit.register(self.close)

    @property
    def marks(self) -> list[Mark]:
        """The marks that the user has made so far, which `tftrack.track` takes as its `boxes`."""
        return self._session.marks

    def close(self) -> None:
        atexit.unregister(self.close)
        self._stack.close()


def open_in_notebook(
    video: str | PathLike[str],
    boxes: str | PathLike[str] | None = None,
    model: str | PathLike[str] | None = None,
    height: int = 640,
) -> NotebookReview:
    """Displays the page of `tftrack-review`, and returns at once. It closes an earlier review of the same video.

    Args:
        video: a video file, a multi-page TIFF or a directory of images.
        boxes: the file to load marks from and save them in. The default is `NAME.boxes.csv` beside the video.
        model: a preset name or a model directory.
        height: of the page, in CSS pixels.
    """
    from IPython.display import IFrame, display  # Not a dependency: only a notebook has it.

    video = Path(video).expanduser()
    if previous_review := _open_reviews.pop(video.resolve(), None):
        previous_review.close()  # Releases its lock on the boxes file, so that the cell can run again.
    review = NotebookReview(video, Path(boxes).expanduser() if boxes else None, str(model) if model else None)
    _open_reviews[video.resolve()] = review
    if "google.colab" in sys.modules:
        from google.colab import output

        output.serve_kernel_port_as_iframe(review.server.port, path=review.server.path, height=str(height))
    else:
        display(IFrame(review.server.url, width="100%", height=height))
    return review
