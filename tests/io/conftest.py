import av
import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_frames():
    """Returns a function that generates RGB frames, which pan over a smooth texture by three pixels per frame."""
    noise = np.random.default_rng(0).normal(size=(80, 500, 3))
    texture = (128 + 400 * cv2.GaussianBlur(noise, (0, 0), 3)).clip(0, 255).astype(np.uint8)
    return lambda count, width=96, height=64: [texture[:height, 3 * i : 3 * i + width].copy() for i in range(count)]


@pytest.fixture(scope="session")
def gray_frames(make_frames):
    """Gray frames that fade in. The clip spans 0 to 255, but its first frames do not."""
    frames = np.array(make_frames(8))[..., 0] * np.linspace(0.3, 1, 8)[:, None, None]
    return cv2.normalize(frames.reshape(-1, 96), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U).reshape(frames.shape)


@pytest.fixture
def write_video(tmp_path):
    """Returns a function that encodes frames with PyAV alone. `timestamps` are in units of 1 / `fps` seconds."""

    def write(
        name,
        frames,
        codec="libx264",
        pixel_format="yuv420p",
        *,
        fps=25,
        options=None,
        timestamps=None,
        configure_stream=None,
        audio_seconds=0,
    ):
        path = tmp_path / name
        container_options = {"movflags": "faststart"} if path.suffix in (".mp4", ".mov") else {}
        with av.open(str(path), "w", options=container_options) as container:
            stream = container.add_stream(codec, fps, options or {})
            context = stream.codec_context
            context.height, context.width = frames[0].shape[:2]
            context.pix_fmt, context.gop_size, context.thread_count = pixel_format, 20, 1
            if configure_stream:
                configure_stream(stream)
            audio = container.add_stream("aac", 8000) if audio_seconds else None
            for timestamp, image in zip(timestamps or range(len(frames)), frames, strict=True):
                video_frame = av.VideoFrame.from_ndarray(image, "rgb24" if image.ndim == 3 else pixel_format)
                video_frame.pts = timestamp
                container.mux(stream.encode(video_frame))
            container.mux(stream.encode())
            if audio:
                silence = av.AudioFrame.from_ndarray(np.zeros((2, 8000 * audio_seconds), np.float32), "fltp", "stereo")
                silence.sample_rate, silence.pts = 8000, 0
                container.mux(audio.encode(silence) + audio.encode())
        return path

    return write
