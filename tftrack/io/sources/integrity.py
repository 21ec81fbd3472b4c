"""Detects the missing frames and truncated files that FFmpeg's demuxers skip without an error."""

import os
import re
import struct
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
import numpy as np

from tftrack.errors import InputError

AVI_CHUNK_HEADER_BYTES = 8
AVI_CHUNK_ID = re.compile(rb"\d\d\w\w|ix\d\d|idx1|LIST|JUNK")  # Of a stream's data, an index, a group or padding.
MAX_MATROSKA_HEADER_BYTES = 256  # Between the payloads of consecutive blocks, including a cluster header.
MAX_PARSER_DELAY = 2  # Packets from the one that MPEG-TS flags as corrupt to the first one of the next segment.
TS_PACKET_BYTES, TS_SYNC_BYTE = 188, 0x47


class IntegrityChecker:
    """Demuxes a video from its current position, and raises `InputError` where data is missing."""

    def __init__(self, stream: av.VideoStream, name: str, fps: float) -> None:
        self._stream, self._name, self._frame_duration = stream, name, 1 / fps
        self._container = cast("av.container.InputContainer", stream.container)
        self._formats = self._container.format.name.split(",")
        self._time_base = float(stream.time_base or 0)
        self._max_time_step = 1.5 / fps  # A longer step between frames leaves room for another.
        self._end_time = 0.0  # Of all streams, since audio may outlast the video.

    def read_packets(self) -> Iterator[av.Packet]:
        """Yields the video's packets. Raising before the decoder is flushed withholds frames that follow a gap."""
        if "avi" in self._formats and (path := Path(self._container.name)).is_file() and _has_corrupt_avi_start(path):
            raise InputError(f"{self._name} is corrupt (its first frame is missing, so no frame can be numbered)")
        packet = None
        packets = self._demux()
        if "matroska" in self._formats:
            packets = self._check_matroska_gaps(packets)
        video_packets: Iterator[av.Packet] = (packet for packet in packets if packet.stream_index == self._stream.index)
        if "mpegts" in self._formats and Path(self._container.name).is_file():
            video_packets = self._check_transport_gaps(video_packets)
        for packet in video_packets:
            if packet.is_corrupt:
                *preceding_packets, packet = self._read_to_next_segment(packet, video_packets)
                yield from preceding_packets
            if "avi" in self._formats:
                self._check_avi_timestamp(packet)
            yield packet
        if packet is not None and self._is_truncated(packet):
            raise InputError(f"{self._name} is truncated (the end of the file is missing)")

    def _demux(self) -> Iterator[av.Packet]:
        for packet in self._container.demux():
            if packet.size:
                end_time = ((packet.pts or 0) + (packet.duration or 0)) * float(packet.time_base)
                self._end_time = max(self._end_time, end_time)
                yield packet

    def _check_matroska_gaps(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Passes on the packets of all streams, and raises where the demuxer skipped corrupt data to the next cluster.

        A variable frame rate leaves a gap in time, and padding a gap in the file. Only corruption leaves both.
        """
        block_position, block_end, has_file_gap = None, np.inf, False
        latest_time: float | None = None
        for packet in packets:
            if packet.pos is not None and packet.pos != block_position:  # Laced packets share their block's position.
                has_file_gap |= packet.pos - block_end > MAX_MATROSKA_HEADER_BYTES
                block_position = block_end = packet.pos
            block_end += packet.size + sum(side_data.data_size for side_data in packet.iter_sidedata())
            if packet.stream_index == self._stream.index:
                time = (packet.pts or 0) * self._time_base
                if has_file_gap and latest_time is not None and time - latest_time > self._max_time_step:
                    raise InputError(f"{self._name} is corrupt (frames are missing)")
                latest_time, has_file_gap = max(time, latest_time or 0), False
            yield packet

    def _check_transport_gaps(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Passes on the packets of an MPEG-TS file, and raises where transport packets are missing or overwritten."""
        previous = None
        for packet in packets:
            if previous is not None and self._has_transport_gap(previous, packet):
                raise InputError(f"{self._name} is corrupt (transport packets are missing)")
            previous = previous if packet.pos is None else packet  # A PES packet's later frames have no position.
            yield packet

    def _has_transport_gap(self, previous: av.Packet, packet: av.Packet) -> bool:
        """Checks the sync bytes and the continuity counters (ISO 13818-1) in the file between two packets."""
        if previous.pos is None or packet.pos is None or packet.pos <= previous.pos:
            return False
        data = np.fromfile(self._container.name, np.uint8, packet.pos - previous.pos + 4, offset=previous.pos)
        if len(data) % TS_PACKET_BYTES != 4 or data[0] != TS_SYNC_BYTE:  # A variant with longer packets, such as M2TS.
            return False
        sync, pid_high, pid_low, flags = (data[index::TS_PACKET_BYTES].astype(int) for index in range(4))
        has_video_payload = ((pid_high & 0x1F) << 8 | pid_low == self._stream.id) & (flags & 0x10 > 0)
        counters = flags[has_video_payload] & 0x0F
        has_time_gap = ((packet.dts or 0) - (previous.dts or 0)) * self._time_base > self._max_time_step
        if packet.is_keyframe and not (has_time_gap and counters[-1:].any()):  # A concatenated file starts here.
            counters = counters[:-1]
        return bool((sync != TS_SYNC_BYTE).any() or (np.diff(counters) % 16 > 1).any())

    def _check_avi_timestamp(self, packet: av.Packet) -> None:
        """Compares a packet with the file's index, since the demuxer renumbers the packets after a gap."""
        entries, position = self._stream.index_entries, (packet.pos or 0) - AVI_CHUNK_HEADER_BYTES
        index = bisect_left(entries, position, key=lambda entry: entry.pos)
        if index < len(entries) and entries[index].pos == position and entries[index].timestamp > (packet.dts or 0):
            raise InputError(f"{self._name} is corrupt (frames are missing)")

    def _read_to_next_segment(self, flagged_packet: av.Packet, packets: Iterator[av.Packet]) -> list[av.Packet]:
        """Returns the packets from `flagged_packet` to the key frame of the next segment, or raises if there is none.

        MPEG-TS flags a packet as corrupt when the continuity counter jumps, as it does between concatenated files.
        """
        buffered = [flagged_packet]
        while "mpegts" in self._formats and len(buffered) <= MAX_PARSER_DELAY and (packet := next(packets, None)):
            buffered.append(packet)
            if packet.is_keyframe and not packet.is_corrupt:
                return buffered
        raise InputError(f"{self._name} is corrupt or truncated (a frame's data is incomplete)")

    def _is_truncated(self, last_packet: av.Packet) -> bool:
        """Returns whether the file's header or index lists data after `last_packet`."""
        tolerance = 0.25 + 3 * self._frame_duration  # A stated duration includes the delays of the codecs.
        entries, last_timestamp = self._stream.index_entries, last_packet.dts or 0
        if "mp4" in self._formats and len(entries):
            return entries[-1].pos + entries[-1].size > (self._container.size or np.inf)
        if "avi" in self._formats:
            is_index_longer = len(entries) > 0 and entries[-1].timestamp > last_timestamp
            return is_index_longer or (self._stream.frames - last_timestamp) * self._time_base > tolerance
        if "gif" in self._formats:
            return bytes(last_packet)[-1] not in b"\0;"  # The terminator of an image, or of the file.
        if "matroska" in self._formats and self._container.duration_estimation_method == "stream":
            return (self._container.duration or 0) / av.time_base - self._end_time > tolerance
        return False


def _has_corrupt_avi_start(path: Path) -> bool:
    """Checks the first chunk of the `movi` list. FFmpeg aligns the file's index with the first intact chunk instead."""
    with path.open("rb") as file:
        file.seek(12)  # Skips the RIFF header.
        while len(header := file.read(16)) == 16:
            chunk_id, size, list_type, first_id = struct.unpack("<4sI4s4s", header)
            if (chunk_id, list_type) == (b"LIST", b"movi"):
                return not AVI_CHUNK_ID.fullmatch(first_id)
            file.seek(AVI_CHUNK_HEADER_BYTES + size + size % 2 - len(header), os.SEEK_CUR)
    return False
