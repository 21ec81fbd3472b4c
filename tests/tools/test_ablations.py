import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

TABLE_SCRIPT = """
import sys
from pathlib import Path
from unittest import mock

import ablations
from tftrack.evaluation import Benchmark, evaluate

groups = []
for name in ("agrcnn", "siamese", "motion"):
    recipes = ablations.read_recipes(ablations.TABLES[name], Path("missing"), [])
    record_group = lambda group: groups.append([directory.name for directory in group]) or {}
    with mock.patch("ablations.train_jointly", record_group), mock.patch("tftrack.models.AGRCNN.from_preset"):
        ablations.train_models(recipes)
    assert name != "agrcnn" or all(recipe.model.tracker == "paper" for recipe in recipes.values())
# Rows 4 and 6 differ from rows 3 and 5 only in NMS, so they are not trained.
assert groups == [
    ["1_box", "2_affine", "3_both", "5_three_pools"],
    ["siamrpnpp", "igtrack", "penalty"],
    ["igtrack", "constant_velocity", "recurrent"],
], groups


class StaticTracker:
    def init(self, frame, region):
        self.region = region

    def update(self, frame):
        return self.region


# It fails on one clip, and not on the other.
benchmark = Benchmark.load(spec := f"folder:{sys.argv[1]}", "ope")
videos = [ablations.evaluate_video(StaticTracker(), sequence, benchmark, True) for sequence in benchmark.sequences]
auc, failures = evaluate(StaticTracker(), spec)["success_auc"], evaluate(StaticTracker(), spec, "reset")["failures"]
assert sorted(video["failures"] for video in videos) == [0, failures] and failures > 0, videos
assert abs(sum(video["success_auc"] for video in videos) / 2 - auc) < 1e-9, videos

worse = [video | {"failures": video["failures"] + 1} for video in videos]
scores = {"siamrpnpp": [videos, videos], "igtrack": [worse, videos], "penalty": [worse, videos]}
text = ablations.format_tables(ablations.TABLES["siamese"], scores, [benchmark])
assert f"{failures + 2:.1f}, {failures:.1f}" in text and "+1.0 (+1.0, +1.0)" in text, text
"""

CACHE_SCRIPT = """
import sys
from pathlib import Path
from unittest import mock

import feature_cache, numpy as np, tiny
from joint_training import use_cached_features
from tftrack.training import PairConfig, load_pairs

feature_cache.SHARD_SIZE = 20
model, root = tiny.create_model(tracker="paper"), Path(sys.argv[2])
model.build()
for weight in model.roi_head.weights:
    weight.assign(np.random.default_rng(0).normal(0, 0.1, weight.shape))
create_cache = lambda count: feature_cache.FeatureCache(root, model, ("synthetic",), PairConfig(), count)

batch, pair = next(create_cache(20).generate_batches(20, 0)), next(iter(load_pairs("synthetic", model, 20)))
expected = model(pair)["regions"]["logits"].numpy()[np.argsort(pair["affine"][:, 0, 2])]
for share_fusion in (False, True):
    with use_cached_features([model], batch, share_fusion) as cached_pair:
        actual = model(cached_pair)["regions"]["logits"].numpy()[np.argsort(batch["affine"][:, 0, 2])]
    np.testing.assert_allclose(actual, expected, atol=0.01 * expected.std())

# An extended cache has new pairs, an existing one is reused, and other weights get their own.
assert len(np.unique(next(create_cache(40).generate_batches(40, 0))["affine"], axis=0)) == 40
with mock.patch("feature_cache.InputPipeline", None):
    create_cache(40)
model.backbone.set_weights([2 * weight for weight in model.backbone.get_weights()])
create_cache(20)
assert len(list(root.iterdir())) == 2
"""


def test_ablations_match_evaluation_and_uncached_features(square_clips, tmp_path):
    """Runs both scripts in one subprocess, because the tools define absl flags."""
    paths = [ROOT, ROOT / "tools", ROOT / "tests" / "support"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, "-c", TABLE_SCRIPT + CACHE_SCRIPT, square_clips, tmp_path]
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=280)
    assert process.returncode == 0, process.stderr
