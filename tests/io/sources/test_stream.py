import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler
from unittest import mock

import av
import cv2
import numpy as np
import pytest

from tftrack import InputError
from tftrack.io import read_frames
from tftrack.io.sources import open_source
from tftrack.io.sources.position import Position

MPEG4_SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 MP4V-ES/90000\r\n"
)


class RtspHandler(socketserver.StreamRequestHandler):
    """Accepts any transport, but sends its MPEG-4 packets only over TCP, like a camera behind a firewall."""

    def __init__(self, payloads, *args):
        self.payloads = payloads
        super().__init__(*args)

    def handle(self):
        is_tcp = False
        with suppress(ConnectionError):
            while request_line := self.rfile.readline():
                headers = dict(line.decode().strip().split(": ", 1) for line in iter(self.rfile.readline, b"\r\n"))
                body = MPEG4_SDP if request_line.startswith(b"DESCRIBE") else ""
                reply = f"RTSP/1.0 200 OK\r\nCSeq: {headers['CSeq']}\r\nSession: 1\r\nContent-Length: {len(body)}\r\n"
                if transport := headers.get("Transport"):
                    reply += f"Transport: {transport}\r\n"
                    is_tcp = "TCP" in transport
                self.wfile.write(f"{reply}\r\n{body}".encode())
                if request_line.startswith(b"PLAY"):
                    for index, payload in enumerate(self.payloads if is_tcp else ()):
                        rtp_packet = struct.pack(">BBHII", 0x80, 0x80 | 96, index, 3600 * index, 1) + payload
                        self.wfile.write(b"$\0" + struct.pack(">H", len(rtp_packet)) + rtp_packet)
                    return


@contextmanager
def run_server(handler):
    """Serves on a free loopback port, and yields its host:port."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@pytest.fixture
def http_address(tmp_path):
    with run_server(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as address:
        yield address


def test_stream_resumes_from_last_read_frame(http_address, make_frames, write_video):
    expected = list(read_frames(write_video("live.mkv", make_frames(40))))
    source = open_source(f"http://{http_address}/live.mkv")
    start = source.find_index(Position.parse("1s"))
    assert source.read_frame(start).index == 25
    np.testing.assert_array_equal([frame.image for frame in source.read_frames(start)], expected[25:])
    with pytest.raises(InputError, match="not seekable"):
        source.read_frames_backward(3)


def test_stream_applies_fps_and_range_of_first_frame(http_address, gray_frames, write_video):
    images = np.array([gray_frames[-1], gray_frames[-1] // 2]) + np.uint16(7694)
    write_video("thermal.mkv", images, "ffv1", "gray16le")
    first, second = open_source(f"http://{http_address}/thermal.mkv", fps=4).read_frames()
    assert (first.image.min(), first.image.max(), second.time) == (0, 255, 0.25)
    assert second.image.max() < 130


def test_stream_error_omits_credentials(http_address):
    with pytest.raises(InputError, match="missing.mp4") as caught:
        open_source(f"http://user:secret@{http_address}/missing.mp4?token=secret")
    assert "secret" not in str(caught.value)


def test_rtsp_stream_is_read_over_tcp(make_frames, write_video):
    path = write_video("camera.mp4", make_frames(30), "mpeg4")
    with av.open(path) as container:
        header = container.streams.video[0].codec_context.extradata
        payloads = [header + bytes(packet) for packet in container.demux() if packet.size]
    with run_server(partial(RtspHandler, payloads)) as address:
        source = open_source(f"rtsp://{address}/camera")
        actual = [source.read_frame(index).image for index in range(20)]
    assert source.is_live
    np.testing.assert_array_equal(actual, list(read_frames(path))[:20])


def test_camera_yields_rgb_until_disconnected(make_frames):
    images = make_frames(3)
    with mock.patch.object(cv2, "VideoCapture") as capture_class:
        capture = capture_class.return_value
        capture.get.return_value = 0
        capture.read.side_effect = [*((True, image[..., ::-1].copy()) for image in images), (False, None)]
        frames = []
        with pytest.raises(InputError, match="camera 2 stopped"):
            frames.extend(open_source("/dev/video2").read_frames())
    capture.release.assert_called_once()
    np.testing.assert_array_equal([frame.image for frame in frames], images)
    assert frames[0].time == 0 < frames[1].time < frames[2].time
