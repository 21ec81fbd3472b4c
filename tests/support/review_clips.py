"""The clip of the review tests. Each frame shows its own index in binary, in cells along its top edge."""

from fractions import Fraction

import av
import numpy as np

from tftrack.io.demo_clip import DemoClip

CLIP = DemoClip(60, 320, 180)
OCCLUDED_INDICES = range(30, 40)
BIT_COUNT, CELL_SIZE = 6, 16


def generate_frames():
    for index, image in enumerate(CLIP):
        if index in OCCLUDED_INDICES:
            image[:] = 128
        for bit in range(BIT_COUNT):
            image[:CELL_SIZE, bit * CELL_SIZE : (bit + 1) * CELL_SIZE] = 255 * (index >> bit & 1)
        yield image


def write_video(path, pixel_aspect_ratio=Fraction(1)):
    """Encodes H.264 with B-frames and a variable frame rate, so that a time does not give a frame's index."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"crf": "14", "g": "24", "bf": "3", "preset": "veryfast"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = CLIP.width, CLIP.height, "yuv420p"
        codec.sample_aspect_ratio = pixel_aspect_ratio
        for index, image in enumerate(generate_frames()):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = index + index // 7, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decode_index(image):
    cells = image[CELL_SIZE // 2, CELL_SIZE // 2 :: CELL_SIZE][:BIT_COUNT, 0]
    return int((cells > 127) @ (1 << np.arange(BIT_COUNT)))


def get_corners(frame_index):
    return CLIP.polygons[frame_index].round(2).tolist()
