"""Trackers with known outputs, in a module that worker processes can import."""

import cv2


class ThresholdTracker:
    """Returns the bounding box of the nonzero pixels, which is exact on the `square_clips` fixture."""

    def init(self, frame, region):
        pass

    def update(self, frame):
        return cv2.boundingRect(frame[..., 0])


class StaticTracker:
    """Always returns its initial region, and records every initial region."""

    def __init__(self):
        self.initial_regions = []

    def init(self, frame, region):
        self.initial_regions.append(region.tolist())

    def update(self, frame):
        return self.initial_regions[-1]
