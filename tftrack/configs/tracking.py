"""Tracking settings: one config per component of `tftrack.inference`, and their union for each architecture.

Settings are inputs of the compiled graph, so changing one requires no new export.
"""

from dataclasses import dataclass

from tftrack.configs.fields import define_field, validate_fields

_LOST_HELP = "Score below which the target is lost; with 0, it never is."
_LOCAL_RECOVERY_HELP = "Score from which a lost target is accepted at its last position."
_REDETECTION_HELP = "Score from which a lost target is accepted anywhere else."
_SCAN_INTERVAL_HELP = "Frames between distractor scans while the target is tracked; 0 for none."
_WINDOW_HELP = "Weight of the window that penalizes displacement from the predicted position."


@dataclass(frozen=True)
class RedetectionConfig:
    lost_threshold: float = define_field(0.25, _LOST_HELP, 0, 1)
    local_recovery_threshold: float = define_field(0.4, _LOCAL_RECOVERY_HELP, 0, 1)
    redetection_threshold: float = define_field(0.7, _REDETECTION_HELP, 0, 1)
    verification_threshold: float = define_field(
        0.45, "Score from which a distant detection is verified in a crop centered on it.", 0, 1
    )
    max_redetection_crops: int = define_field(
        3, "Tiles searched per frame while the target is lost; 0 disables the search.", 0, 200
    )
    redetection_crop_scale: float = define_field(
        1.2, "Side of the tiles that the network searches, relative to the search crop's.", 0.5, 4
    )
    distractor_scan_interval: int = define_field(16, _SCAN_INTERVAL_HELP, 0, 1_000_000)


@dataclass(frozen=True)
class DistractorConfig:
    distractor_threshold: float = define_field(0.3, "Score from which a scan records a distractor.", 0, 1)


@dataclass(frozen=True)
class ScoringConfig:
    window_influence: float = define_field(0.7, _WINDOW_HELP, 0, 1)


@dataclass(frozen=True)
class SmoothingConfig:
    scale_rate: float = define_field(0.25, "Fraction of a size change applied per frame, at a score of 1.", 0, 1)
    scale_recovery_rate: float = define_field(
        0.0, "Rate at which a low-scoring box grows back to its size at high scores.", 0, 1
    )


@dataclass(frozen=True)
class MotionConfig:
    velocity_gain: float = define_field(0.0, "Fraction of the target's velocity by which the next crop is moved.", 0, 1)


@dataclass(frozen=True)
class AlignmentConfig:
    enable_alignment: bool = define_field(False, "Refine a rigid target's affine by alignment with the first frame.")
    alignment_threshold: float = define_field(0.9, "Pixel correlation from which that alignment has full weight.", 0, 1)


@dataclass(frozen=True)
class MemoryConfig:
    update_threshold: float = define_field(0.55, "Score from which a frame updates the memory.", 0, 1)


@dataclass(frozen=True)
class SmallCropConfig:
    enable_small_crop: bool = define_field(True, "Use the crop of small_search_size, if the model has one.")


@dataclass(frozen=True)
class TrackingSettings(RedetectionConfig):
    """The settings of every architecture."""

    def __post_init__(self) -> None:
        validate_fields(self)


# A dataclass lists the fields of its last base first.
@dataclass(frozen=True)
class AGRCNNTracking(
    SmallCropConfig,
    MemoryConfig,
    AlignmentConfig,
    MotionConfig,
    SmoothingConfig,
    ScoringConfig,
    DistractorConfig,
    TrackingSettings,
):
    """AGRCNN's tracking settings."""


@dataclass(frozen=True)
class SiameseTracking(TrackingSettings):
    """The tracking settings of SiamRPN++ and IG-Track. As in the papers, the target is never lost by default."""

    lost_threshold: float = define_field(0.0, _LOST_HELP, 0, 1)
    local_recovery_threshold: float = define_field(0.8, _LOCAL_RECOVERY_HELP, 0, 1)
    redetection_threshold: float = define_field(0.95, _REDETECTION_HELP, 0, 1)
    distractor_scan_interval: int = define_field(0, _SCAN_INTERVAL_HELP, 0, 1_000_000)
    penalty: float = define_field(0.05, "Strength of the penalty on a change of scale or aspect ratio.", 0, 10)
    window_influence: float = define_field(0.42, _WINDOW_HELP, 0, 1)
    size_rate: float = define_field(0.38, "Fraction of a size change applied per frame, at a score of 1.", 0, 1)
    min_side: float = define_field(10.0, "Minimum width and height of the box, in pixels.", 0, 10_000)
