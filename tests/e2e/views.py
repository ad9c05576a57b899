"""Readers of a run's event file, trace and report, which hold each to the rules of its format."""

import json
import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import crc32c

Event = dict[str, Any]


def records(blob: bytes) -> Iterator[bytes]:
    """TFRecords."""
    at = 0

    def checked(size: int) -> bytes:
        nonlocal at
        data, crc = blob[at : at + size], crc32c.crc32c(blob[at : at + size])
        assert struct.unpack_from("<I", blob, at + size)[0] == ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
        at += size + 4
        return data

    while at < len(blob):
        yield checked(struct.unpack("<Q", checked(8))[0])


def fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """A protocol buffer's, by number."""
    stream = iter(message)

    def varint(byte: int) -> int:
        return byte if byte < 128 else byte - 128 + 128 * varint(next(stream))

    for first in stream:
        number, kind = divmod(varint(first), 8)
        if kind == 0:
            yield number, varint(next(stream))
        else:
            data = bytes(next(stream) for _ in range({1: 8, 5: 4}.get(kind) or varint(next(stream))))
            yield number, data if kind == 2 else struct.unpack("<d" if kind == 1 else "<f", data)[0]


def read_scalars(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """Each tag's steps and values."""
    (path,) = folder.glob("events.out.tfevents.*")
    heading, *events = (dict(fields(record)) for record in records(path.read_bytes()))
    assert heading[3] == b"brain.Event:2"
    scalars = defaultdict(list)
    for event in events:
        assert event[1] >= heading[1] > 1e9
        for value in (dict(fields(data)) for _, data in fields(event[5])):
            scalars[value[1].decode()].append((event[2], value[2]))
    return scalars


def assert_spans_nest(spans: list[Event]) -> None:
    """And no two ends coincide, where Perfetto would take a span's neighbour for its parent."""
    open_ends = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span["ts"], -span["dur"])):
        ends = open_ends[span["pid"], span["tid"]]
        while ends and ends[-1] < span["ts"]:
            ends.pop()
        assert span["ts"] >= 0
        assert 0 < span["dur"] < (ends[-1] - span["ts"] if ends else math.inf), span
        ends.append(span["ts"] + span["dur"])


def assert_messages_match(events: list[Event]) -> None:
    """An arrow leads from each send to one receive of that size, and never back in time."""
    spans = {(e["pid"], e["ts"]): e for e in events if e["ph"] == "X" and e["cat"] == "message"}
    starts, ends = ({e["id"]: e for e in events if e["ph"] == phase} for phase in "sf")
    assert starts.keys() == ends.keys()
    for number, start in starts.items():
        end = ends[number]
        sent, received = spans.pop((start["pid"], start["ts"])), spans.pop((end["pid"], end["ts"]))
        assert start["ts"] < end["ts"]
        assert (sent["args"]["to"], received["args"]["from"]) == (end["pid"], start["pid"])
        assert sent["args"]["bytes"] == received["args"]["bytes"] > 0
        assert sent["name"].replace("send", "receive") == received["name"]
    assert not spans


def read_trace(folder: Path) -> list[Event]:
    """Its spans."""
    events = json.loads((folder / "trace.json").read_text(encoding="utf-8"))["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert_spans_nest(spans)
    assert_messages_match(events)
    return spans


def read_report(folder: Path) -> ElementTree.Element:
    """The page is well-formed as XML too. It loads nothing, runs nothing, and has no number that is none."""
    page = ElementTree.fromstring((folder / "report.html").read_text(encoding="utf-8"))
    for element in page.iter():
        assert element.tag not in ("script", "img", "link", "iframe", "a", "object", "use", "image")
        assert not any(name.startswith(("on", "src", "href")) for name in element.attrib)
        assert not re.search(r"nan|inf\b|url\(", " ".join(element.attrib.values()))
    assert not re.search(r"\b(nan|inf)\b|\(null\)", text_of(page))
    return page


def text_of(element: ElementTree.Element) -> str:
    return " ".join(filter(None, map(str.strip, element.itertext())))


def charts_of(page: ElementTree.Element) -> dict[str, ElementTree.Element]:
    """By title, without a step's number."""
    return {re.sub(r" \d+$", "", figure.findtext("figcaption", "")): figure for figure in page.iter("figure")}
