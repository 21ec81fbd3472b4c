"""Settings of a training run."""

from dataclasses import dataclass

from tftrack.configs.fields import define_field, validate_fields
from tftrack.errors import InputError


@dataclass(frozen=True)
class TrainingConfig:
    """The data, schedule and initial weights of a run. The defaults are the schedule of the AGRCNN paper."""

    train_data: tuple[str, ...] = define_field(
        ("synthetic",), "Data sets, as KIND:PATH. The last sequences of each form the validation split."
    )
    epochs: int = define_field(50, "Number of epochs.", 1)
    steps_per_epoch: int = define_field(5000, "Number of training steps in an epoch.", 1)
    batch_size: int = define_field(10, "Number of pairs in a step, summed over all devices.", 1)
    optimizer: str = define_field("sgd", "The optimizer.", choices=("sgd", "muon"))
    learning_rate: float = define_field(1e-2, "Learning rate after the warm-up.", 1e-12, 1)
    final_learning_rate: float = define_field(1e-5, "Learning rate at the last step.", 1e-12, 1)
    decay: str = define_field(
        "geometric",
        "Shape of the learning rate decay. Linear decay starts after 30% of the steps.",
        choices=("geometric", "linear"),
    )
    warmup_steps: int = define_field(200, "Steps of linear warm-up, limited to a tenth of the run.", 0)
    backbone_share: float = define_field(0.1, "Multiplier of the learning rate for the backbone.", 0, 100)
    frozen_epochs: int = define_field(0, "Number of initial epochs in which the backbone is frozen.", 0, 10_000)
    train_depthwise: bool = define_field(
        False, "Also train the backbone's depthwise kernels, whose gradients are slow to compute on a CPU."
    )
    clip_norm: float = define_field(10.0, "Maximum global gradient norm; 0 disables clipping.", 0, 1e6)
    precision: str = define_field(
        "float32", "The Keras dtype policy.", choices=("float32", "mixed_float16", "mixed_bfloat16")
    )
    backbone_weights: str = define_field(
        "imagenet",
        "Initial backbone weights: `imagenet` from the Hugging Face hub, a safetensors file of those, or `random`.",
    )
    backbone_from: str = define_field(
        "", "A preset or model directory, of any architecture, whose backbone replaces `backbone_weights`."
    )
    weights_from: str = define_field(
        "", "A preset or model directory with the same backbone and other settings. Every weight that fits is copied."
    )
    head_only: bool = define_field(False, "Train only the head, from random weights, and freeze all other layers.")
    init_from: str = define_field("", "A preset or model directory that provides the initial weights and settings.")
    validation_pairs: int = define_field(100, "Number of validation pairs, rounded up to whole batches.", 1)
    seed: int = define_field(0, "Random seed of the initial weights and the pairs.", 0, 2**31 - 1)

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.head_only and not self.weights_from:
            raise InputError("head_only=True requires weights_from, the source of the frozen layers")
        if not self.train_data:
            raise InputError(f"train_data must name at least one data set, got {self.train_data!r}")

    @property
    def total_steps(self) -> int:
        return self.epochs * self.steps_per_epoch
