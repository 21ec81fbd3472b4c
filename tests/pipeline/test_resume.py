from contextlib import closing

import numpy as np
from PIL import Image

from tftrack import Tracker
from tftrack.io.demo_clip import DemoClip
from tftrack.io.marks import Mark
from tftrack.io.sources import open_source
from tftrack.pipeline.checkpoint import RESULT_LOG_NAME, Checkpoint
from tftrack.pipeline.result_log import ResultLog
from tftrack.pipeline.resume import transfer_checkpoint
from tftrack.pipeline.run import TrackingRun


def test_transfer_checkpoint_takes_size_from_last_result_not_mark(tmp_path):
    (image,) = DemoClip(1, 320, 180)
    Image.fromarray(image).save(tmp_path / "0.png")
    reference = Tracker()
    with closing(ResultLog(tmp_path / RESULT_LOG_NAME, target_count=1, first_index=0)) as result_log:
        result_log.write(0, 0, [reference.init(image, (40, 72, 24, 18))])
        result_log.write(5, 0.2, [reference.init(image, (100, 50, 96, 72))])
    run = TrackingRun(open_source(tmp_path), [Mark("a", (40, 72, 24, 18))])
    checkpoint = Checkpoint({}, None, frame_index=5, is_backward=False, states={0: {}})
    state = transfer_checkpoint(checkpoint, tmp_path, run, Tracker()).states[0]
    for name in ("affine", "window", "mean_size", "confident_log_size"):
        np.testing.assert_allclose(state[name], reference.state[name], rtol=1e-5, err_msg=name)
