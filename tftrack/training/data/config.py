"""Settings of the pair generator."""

from dataclasses import dataclass

from tftrack.configs.fields import define_field, validate_fields


@dataclass(frozen=True)
class PairConfig:
    """The distribution of training pairs. The prior is the target's box in the previous frame."""

    shift: float = define_field(0.2, "Standard deviation of the displacement from the prior, in target sizes.", 0, 10)
    large_shift_probability: float = define_field(
        0.3, "Probability that the displacement is instead uniform within `max_shift`.", 0, 1
    )
    max_shift: float = define_field(1.45, "Bound of a large displacement along each axis, in target sizes.", 0, 10)
    scale_jitter: float = define_field(0.15, "Standard deviation of the log scale change from the prior.", 0, 1)
    rotation_jitter: float = define_field(8.0, "Standard deviation of the rotation from the prior, in degrees.", 0, 180)
    upright_prior: bool = define_field(False, "Make the prior axis-aligned, for trackers that predict only boxes.")
    full_rotation_probability: float = define_field(
        0.3, "Probability that the rotation from the template is uniform over 360 degrees.", 0, 1
    )
    absent_rate: float = define_field(0.1, "Probability that the search crop does not contain the target.", 0, 1)
    deformation: float = define_field(0.16, "Maximum standard deviation of elastic warps, in target sizes.", 0, 0.5)
    frame_gap: int = define_field(100, "Maximum distance between the two frames of a video pair, in frames.", 0)
    history: int = define_field(0, "Number of previous boxes in each pair, for models that learn motion.", 0, 1000)
    texture_augmentation_probability: float = define_field(
        0.0,
        "Probability that the texture of a masked still is warped within its mask. With a quarter of this "
        "probability, a pair with a memory frame has another object of the same mean color as its template.",
        0,
        1,
    )
    memory_frame_probability: float = define_field(
        0.0, "Probability that a pair has a nearby frame of its scene as memory, for models with `memory`.", 0, 1
    )
    box_drift_probability: float = define_field(
        0.0, "Probability that the prior and the memory box have drifted onto a part of the target or beyond it.", 0, 1
    )
    shared_background_probability: float = define_field(
        0.0, "Probability that a masked target has the same background and occluders in both crops.", 0, 1
    )
    real_scene_probability: float = define_field(
        0.0,
        "Probability that a video pair is shown as recorded: in its own background, undeformed, and with milder "
        "augmentation. For stills it is 0.3 times this.",
        0,
        1,
    )
    replay_count: int = define_field(
        1, "Number of training steps on each generated batch. Each repetition is mirrored and recolored.", 1, 64
    )

    def __post_init__(self) -> None:
        validate_fields(self)
