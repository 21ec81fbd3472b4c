import sys
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import Mock

import IPython.display

from tftrack.review import open_in_notebook


def test_open_in_notebook_replaces_earlier_review_of_video(video, monkeypatch):
    monkeypatch.setattr(IPython.display, "display", display := Mock())
    video.with_name("clip.boxes.csv").write_text("card,50,40,72,48,36\n")
    open_in_notebook(video)
    with closing(open_in_notebook(video)) as review:
        assert display.call_args.args[0].src == review.server.url
        assert [(mark.name, mark.frame) for mark in review.marks] == [("card", 50)]


def test_open_in_notebook_uses_colab_port_proxy(video, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(output=(output := Mock())))
    with closing(open_in_notebook(video)) as review:
        output.serve_kernel_port_as_iframe.assert_called_once_with(
            review.server.port, path=review.server.path, height="640"
        )
