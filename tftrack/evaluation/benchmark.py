"""A data set, with the protocol and the scoring rules that apply to it."""

import hashlib
from dataclasses import dataclass, replace
from enum import StrEnum

from tftrack import datasets
from tftrack.datasets import AnnotatedSequence, DatasetSpec
from tftrack.datasets.readers import lasot, otb
from tftrack.datasets.readers.otb_catalog import ATTRIBUTES
from tftrack.datasets.spec import OTB_KINDS, VOT_KINDS
from tftrack.errors import InputError


class Protocol(StrEnum):
    OPE = "ope"  # One-pass evaluation, from the first annotation.
    SRE = "sre"  # Spatial robustness evaluation: one pass from each of 12 perturbed boxes.
    TRE = "tre"  # Temporal robustness evaluation: one pass from each of 20 frames.
    RESET = "reset"  # VOT's baseline experiment: the tracker is reinitialized after each failure.


@dataclass(frozen=True)
class ToolkitRules:
    """The conventions in which the benchmarks' official toolkits differ.

    Attributes:
        origin: coordinate of the first pixel in result files.
        absent_is_miss: frames with an absent target count as misses, instead of being excluded.
        repeats_last_box: a frame without a prediction takes the previous one, instead of counting as a miss.
        pools_frames: metrics average over all frames, as in GOT-10k, instead of over sequences.
        eao_lengths: first and last segment length, in frames, that VOT's EAO averages over.
    """

    origin: int = 0
    absent_is_miss: bool = False
    repeats_last_box: bool = False
    pools_frames: bool = False
    eao_lengths: tuple[int, int] | None = None


_TITLES = {"got10k": "GOT-10k", "lasot": "LaSOT", "otb2013": "OTB-2013", "otb50": "OTB-50", "otb100": "OTB-100"}
_EAO_LENGTHS = ((108, 371), (108, 371), (100, 356), (100, 356), (46, 291))  # VOT2015 to VOT2019
_RULES = {
    **dict.fromkeys(OTB_KINDS, ToolkitRules(otb.ORIGIN, absent_is_miss=True, repeats_last_box=True)),
    **{kind: ToolkitRules(eao_lengths=lengths) for kind, lengths in zip(VOT_KINDS, _EAO_LENGTHS, strict=True)},
    "lasot": ToolkitRules(lasot.ORIGIN, absent_is_miss=True, repeats_last_box=True),
    "got10k": ToolkitRules(pools_frames=True),
}


@dataclass(frozen=True)
class Benchmark:
    """The sequences of a data set, and how to run and score a tracker on them."""

    spec: DatasetSpec
    sequences: list[AnnotatedSequence]
    protocol: Protocol
    rules: ToolkitRules

    @classmethod
    def load(cls, dataset: str | DatasetSpec, protocol: str | None = None) -> "Benchmark":
        """Loads `KIND:PATH`. `protocol` is `ope`, `sre`, `tre` or `reset`; None means `reset` for VOT, else `ope`."""
        spec = datasets.parse_spec(dataset) if isinstance(dataset, str) else dataset
        if protocol not in (None, *Protocol):
            raise InputError(f"protocol must be one of {', '.join(Protocol)}, got {protocol!r}")
        protocol = Protocol(protocol or (Protocol.RESET if spec.kind in VOT_KINDS else Protocol.OPE))
        rules = _RULES.get(spec.kind, ToolkitRules())
        if protocol != Protocol.OPE:
            rules = replace(rules, pools_frames=False)
        benchmark = cls(spec, list(datasets.load(spec)), protocol, rules)
        if all(len(sequence) == 1 for sequence in benchmark.sequences):
            raise InputError(f"{spec.path} has one frame per sequence, so there is nothing to track")
        if benchmark.is_withheld and protocol != Protocol.OPE:
            raise InputError(f"{spec.path} has one annotation per sequence, so protocol must be ope, got {protocol}")
        if protocol == Protocol.SRE and not all(sequence.upright for sequence in benchmark.sequences):
            raise InputError(f"protocol sre perturbs axis-aligned boxes, but {spec.path} has polygons")
        return benchmark

    @property
    def title(self) -> str:
        kind = self.spec.kind
        name = self.spec.root.name if kind == "folder" else _TITLES.get(kind, kind.upper())
        protocol = "with resets" if self.protocol == Protocol.RESET else self.protocol.name
        return " ".join(filter(None, [name, self.spec.split])) + f", {protocol}"

    @property
    def is_withheld(self) -> bool:
        """Whether only the initial boxes are public, as in GOT-10k's test split."""
        return all(sequence.present.sum() == 1 for sequence in self.sequences)

    @property
    def needs_submission(self) -> bool:
        """Whether GOT-10k's server scores the results."""
        return self.rules.pools_frames and self.is_withheld

    def group_by_attribute(self) -> dict[str, list[str]]:
        """Returns the sequence names for each OTB attribute, such as `OCC`, that occurs in the data set."""
        groups = {
            tag: [sequence.name for sequence in self.sequences if tag in sequence.attributes] for tag in ATTRIBUTES
        }
        return {tag: names for tag, names in groups.items() if names}

    def compute_fingerprint(self) -> str:
        """Hashes the data set's path, sequence names and annotations."""
        digest = hashlib.sha256(repr((self.spec.root, self.rules.origin)).encode())
        for sequence in self.sequences:
            digest.update(repr(sequence.name).encode() + sequence.polygons.tobytes())
        return digest.hexdigest()
