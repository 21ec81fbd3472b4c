import subprocess
import sys

import numpy as np
import pytest

import tftrack


def test_trax_server_matches_tracker(extract_archive):
    trax, client_module = pytest.importorskip("trax"), pytest.importorskip("trax.client")
    root = extract_archive("layouts.tar.gz") / "vot"
    [sequence], tracker = tftrack.datasets.load(f"vot2016:{root}"), tftrack.Tracker()
    images = [{"color": trax.FileImage.create(str(path))} for path in sorted(root.glob("bag/*.jpg"))[:4]]
    initial_polygon = trax.Polygon.create(list(map(tuple, sequence.polygons[0].tolist())))
    tracker.init(sequence.frame(0), sequence.polygons[0])

    command = [sys.executable, "-m", "tftrack.cli.trax"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        client = client_module.Client((server.stdin.fileno(), server.stdout.fileno()), log=lambda _: None)
        client.initialize(images[0], [(initial_polygon, {})], {})
        actual = [list(client.frame(image, {}, [])[0][0][0]) for image in images[1:]]
        client.quit()
    np.testing.assert_allclose(actual, [tracker.update(sequence.frame(index)).polygon for index in (1, 2, 3)], atol=0.5)
    assert server.returncode == 0
