"""Boxes, polygons and affines in NumPy: conversion, validation, overlap and crop geometry."""

from tftrack.regions.check import check_region, region_to_polygon
from tftrack.regions.convert import (
    UNIT_CORNERS,
    affine_to_polygon,
    box_to_affine,
    box_to_polygon,
    polygon_to_affine,
    polygon_to_box,
)

__all__ = [
    "UNIT_CORNERS",
    "affine_to_polygon",
    "box_to_affine",
    "box_to_polygon",
    "check_region",
    "polygon_to_affine",
    "polygon_to_box",
    "region_to_polygon",
]
