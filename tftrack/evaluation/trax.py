"""A TraX server, through which the VOT toolkit runs a tracker."""

import numpy as np

from tftrack.errors import InputError
from tftrack.evaluation.trackers import TrackerLike, prediction_to_polygon
from tftrack.io.images import read_image


def serve_tracker(tracker: TrackerLike, name: str) -> None:
    """Responds to each request with a polygon and a confidence, until the client quits."""
    try:
        import trax
    except ImportError:
        raise InputError("TraX needs the extra `trax`: pip install 'tftrack[trax]'") from None

    with trax.Server([trax.Region.POLYGON], [trax.Image.PATH], tracker_name=name, tracker_family="tftrack") as server:
        while (request := server.wait()).type != trax.TraxStatus.QUIT:
            frame = read_image(request.image["color"].path())
            if request.type == trax.TraxStatus.INITIALIZE:
                polygon, confidence = np.array(list(request.objects[0][0]), float), 1.0
                tracker.init(frame, polygon)
            else:
                prediction = tracker.update(frame)
                polygon = np.nan_to_num(prediction_to_polygon(prediction, prefer_box=False))
                confidence = getattr(prediction, "score", 1.0)
            server.status([(trax.Polygon.create(list(map(tuple, polygon.tolist()))), {"confidence": confidence})])
