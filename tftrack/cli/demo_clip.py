"""The documented import path of `DemoClip`."""

from tftrack.io.demo_clip import DemoClip

__all__ = ["DemoClip"]
