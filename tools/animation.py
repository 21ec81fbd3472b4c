"""Writes the README's animation: the default preset on the demo clip.

python tools/animation.py docs/images/demo.gif
"""

import sys

from PIL import Image

import tftrack
from tftrack.io.demo_clip import DemoClip
from tftrack.io.writers.drawing import draw_targets

FRAME_STRIDE = 4  # Every frame is tracked, but only one in this many is written.
PALETTE_SIZE = 48

clip = DemoClip(width=400, height=225)
first_image, *other_images = (
    Image.fromarray(draw_targets(results.frame.image, ["card"], results)).quantize(
        PALETTE_SIZE, Image.Quantize.FASTOCTREE
    )
    for results in tftrack.track(clip, clip.polygons[0])
    if results.frame.index % FRAME_STRIDE == 0
)
first_image.save(sys.argv[1], save_all=True, append_images=other_images, duration=30 * FRAME_STRIDE, loop=0)
