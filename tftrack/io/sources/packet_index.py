"""Numbers a video's frames from its packets, so that a reader can seek without decoding the preceding frames."""

import math
from array import array
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import av
import numpy as np

from tftrack.errors import InputError
from tftrack.io.sources.decoder import Decoder

_REORDER_MARGIN = 300  # Packets. Those near the end of a partial index may be displayed after unread ones.


class PacketIndex(NamedTuple):
    """The sorted timestamps of all frames, and the indices of the key frames."""

    timestamps: np.ndarray = np.zeros(0, np.int64)
    key_frame_indices: np.ndarray = np.zeros(0, np.int64)

    def find_key_frame(self, index: int) -> int:
        """Returns the index of the last key frame at or before `index`."""
        return int(self.key_frame_indices[self.key_frame_indices <= index].max(initial=0))


def build_packet_index(decoder: Decoder, max_frame_index: float = math.inf) -> PacketIndex:
    """Reads the packets. The index is empty for a raw stream, concatenated files, or a corrupt first frame.

    Args:
        max_frame_index: the index is valid up to this frame, and may omit later ones.
    """
    timestamps, key_timestamps, first_timestamp = array("q"), array("q"), None
    decoder.rewind()
    packet_count = frame_count = 0
    for packet in decoder.read_packets():
        if frame_count > max_frame_index + _REORDER_MARGIN:
            break
        packet_count += 1
        timestamp = decoder.get_timestamp(packet)
        if timestamp is None or (packet.is_keyframe and timestamps and timestamp <= timestamps[-1]):
            return PacketIndex()
        if first_timestamp is None:
            try:
                first_timestamp = next(map(decoder.get_timestamp, decoder.decode_packet(packet)), None)
            except (InputError, av.FFmpegError):
                return PacketIndex()
        if not packet.is_discard:
            timestamps.append(timestamp)
            frame_count += first_timestamp is not None
        if packet.is_keyframe:
            key_timestamps.append(timestamp)
    if first_timestamp is None:
        return PacketIndex()
    frame_timestamps = np.sort(timestamps)
    frame_timestamps = frame_timestamps[frame_timestamps >= first_timestamp]  # Earlier packets yield no frame.
    if frame_count > max_frame_index + _REORDER_MARGIN:
        frame_timestamps = frame_timestamps[: int(max_frame_index) + 1]
    frame_timestamps = _insert_missing_frames(frame_timestamps, decoder, packet_count)
    return PacketIndex(frame_timestamps, np.searchsorted(frame_timestamps, key_timestamps))


def _insert_missing_frames(timestamps: np.ndarray, decoder: Decoder, packet_count: int) -> np.ndarray:
    """Fills the gaps in time that follow corrupt data at the median frame rate, to keep later frames' indices."""
    steps = np.diff(timestamps)
    if not steps.size or steps.max() < 1.5 * (median_step := max(1, np.median(steps))):
        return timestamps
    decoder.rewind()
    last_intact_timestamp = timestamps[0]
    with suppress(InputError, av.FFmpegError):
        for packet in islice(decoder.read_checked_packets(), packet_count + 1):
            # Its presentation timestamp may be later than those of the lost frames.
            last_intact_timestamp = packet.dts or 0
        return timestamps  # The gaps are those of a variable frame rate.
    frame_steps = np.where(timestamps[1:] > last_intact_timestamp, np.maximum(1, np.rint(steps / median_step)), 1)
    indices = np.cumsum([0, *frame_steps])
    return np.interp(np.arange(indices[-1] + 1), indices, timestamps).round().astype(np.int64)
