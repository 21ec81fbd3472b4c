"""Inputs for the components of `tftrack.inference`, with their leading axis of length 1."""

from types import SimpleNamespace

import numpy as np
from keras import ops

from tftrack.configs import AGRCNNTracking
from tftrack.inference.scoring import Candidate
from tftrack.inference.state import SearchPass, TargetState
from tftrack.regions import box_to_affine


def make_tensor(value):
    return ops.convert_to_tensor(np.array([value], "float32"))


def make_affine(box):
    return make_tensor(box_to_affine(np.array(box, float)))


def make_settings(config_class=AGRCNNTracking, **changes):
    return SimpleNamespace(**{name: make_tensor(value) for name, value in vars(config_class(**changes)).items()})


def make_target(box, lost=0, score=1):
    affine = make_affine(box)
    return TargetState(affine, *map(make_tensor, (box, 0, score, lost)), affine, make_tensor((320, 240)))


def make_search(box, crop=None, window=((1, 0, 0), (0, 1, 0)), **predicates):
    predicates = {"is_redetecting": 0, "is_scanning": 0, "is_verifying_distractor": 0} | predicates
    return SearchPass(
        crop, make_tensor(window), make_affine(box), **{name: make_tensor(value) for name, value in predicates.items()}
    )


def make_candidate(box, score=1, uncertainty=1):
    return Candidate(make_affine(box), make_tensor(box), make_tensor([uncertainty] * 6), make_tensor(score))


def stack_candidates(*candidates):
    return Candidate(*(ops.stack(list(values), 1) for values in zip(*candidates, strict=True)))
