"""Copying a bag with some messages replaced or left out.

The copy is made file by file, in each file's own storage format, with its schemas, QoS and metadata
as they were. That is what lets the ROS release that recorded a bag read the result.
"""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
import zstandard
from mcap import records
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1

from afpose_core.errors import OutputError
from afpose_core.files.documents import read_yaml
from afpose_ros.bags.damage import naming_damage, read_records

INFORMATION = "rosbag2_bagfile_information"


@dataclass
class MessageEdit:
    """`replace` maps a topic and a message's bytes to new bytes, or to `None` to leave it out."""

    topics: Collection[str]
    replace: Callable[[str, bytes], bytes | None]
    compressed_messages: bool = False
    left_out: Counter[str] = field(default_factory=Counter)
    attachments: list[str] = field(default_factory=list)

    def __call__(self, topic: str, data: bytes) -> bytes | None:
        if topic not in self.topics:
            return data
        plain = (
            zstandard.ZstdDecompressor().decompressobj().decompress(data)
            if self.compressed_messages
            else data
        )
        new = self.replace(topic, plain)
        if new is None:
            self.left_out[topic] += 1
            return None
        if new == plain:
            return data
        return zstandard.compress(new) if self.compressed_messages else new


def unlisted_files(bag: Path) -> list[str]:
    """Name whatever is in a bag's folder and is no part of the bag."""
    if not bag.is_dir():
        return []
    paths = read_yaml(bag / "metadata.yaml")[INFORMATION]["relative_file_paths"]
    own = {Path(path).name + end for path in paths for end in ("", "-wal", "-shm")}
    return sorted({path.name for path in bag.iterdir()} - own - {"metadata.yaml"})


def rewrite_bag(
    source: Path, target: Path, edit: MessageEdit, *, skipped: Collection[str] = ()
) -> None:
    """Copy a bag, and the unlisted files of its folder that are not `skipped`."""
    if source.is_dir():
        _rewrite_folder(source, target, edit)
        for name in {*unlisted_files(source)} - {*skipped}:
            copy = shutil.copytree if (source / name).is_dir() else shutil.copyfile
            copy(source / name, target / name)
    else:
        target.unlink(missing_ok=True)
        REWRITERS[source.suffix](source, target, edit)


def _rewrite_folder(source: Path, target: Path, edit: MessageEdit) -> None:
    document = read_yaml(source / "metadata.yaml")
    information = document[INFORMATION]
    names = [Path(name).name for name in information["relative_file_paths"]]
    mode = str(information.get("compression_mode") or "").lower()
    edit.compressed_messages = mode == "message"
    rewrite = REWRITERS[".mcap" if information["storage_identifier"] == "mcap" else ".db3"]
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    shutil.copyfile(source / "metadata.yaml", target / "metadata.yaml")
    for name in names:
        before = edit.left_out.total()
        if mode == "file":
            with TemporaryDirectory(dir=target.parent) as scratch:
                plain, edited = Path(scratch, "plain"), Path(scratch, "edited")
                with (source / name).open("rb") as packed, plain.open("wb") as file:
                    zstandard.ZstdDecompressor().copy_stream(packed, file)
                rewrite(plain, edited, edit)
                with edited.open("rb") as file, (target / name).open("wb") as packed:
                    zstandard.ZstdCompressor().copy_stream(file, packed, size=edited.stat().st_size)
        else:
            rewrite(source / name, target / name, edit)
        for entry in information.get("files", []):
            if Path(entry["path"]).name in (name, name.removesuffix(".zstd")):
                entry["message_count"] -= edit.left_out.total() - before
    if edit.left_out:
        information["message_count"] -= edit.left_out.total()
        for entry in information["topics_with_message_count"]:
            entry["message_count"] -= edit.left_out[entry["topic_metadata"]["name"]]
        (target / "metadata.yaml").write_text(yaml.safe_dump(document, sort_keys=False))


def _rewrite_sqlite(source: Path, target: Path, edit: MessageEdit) -> None:
    address = f"{source.resolve().as_uri()}?mode=ro"
    with (
        _naming_write_faults(target),
        closing(sqlite3.connect(address, uri=True)) as old,
        closing(sqlite3.connect(target)) as new,
    ):
        with naming_damage(source):
            topics = dict(old.execute("SELECT id, name FROM topics"))
        old.backup(new)
        # Without this, the replaced images would live on in the file's free pages.
        new.executescript("PRAGMA journal_mode=OFF; PRAGMA secure_delete=ON")
        rows = old.execute("SELECT id, topic_id, data FROM messages")
        for row, topic_id, data in read_records(source, rows):
            replacement = edit(topics[topic_id], data)
            if replacement is None:
                new.execute("DELETE FROM messages WHERE id = ?", (row,))
            elif replacement is not data:
                new.execute("UPDATE messages SET data = ? WHERE id = ?", (replacement, row))
        new.commit()


@contextmanager
def _naming_write_faults(target: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OutputError(
            f"cannot write {target} ({error}). If the disk is full, free some space and run the "
            "same command again"
        ) from error


def _rewrite_mcap(source: Path, target: Path, edit: MessageEdit) -> None:
    with source.open("rb") as old, target.open("wb") as new:
        writer = McapWriter(new, compression=_chunk_compression(source))
        schemas: dict[int, int] = {0: 0}
        channels: dict[int, tuple[int, str]] = {}
        reader = StreamReader(old, validate_crcs=True, record_size_limit=None)
        for one in read_records(source, reader.records):
            if isinstance(one, records.Header):
                writer.start(one.profile, one.library)
            elif isinstance(one, records.Schema) and one.id not in schemas:
                schemas[one.id] = writer.register_schema(one.name, one.encoding, one.data)
            elif isinstance(one, records.Channel) and one.id not in channels:
                details = one.message_encoding, schemas[one.schema_id], one.metadata
                channels[one.id] = writer.register_channel(one.topic, *details), one.topic
            elif isinstance(one, records.Message):
                channel, topic = channels[one.channel_id]
                if (data := edit(topic, one.data)) is not None:
                    writer.add_message(channel, one.log_time, data, one.publish_time, one.sequence)
            elif isinstance(one, records.Metadata):
                writer.add_metadata(one.name, one.metadata)
            elif isinstance(one, records.Attachment):
                edit.attachments.append(one.name)
                writer.add_attachment(
                    one.create_time, one.log_time, one.name, one.media_type, one.data
                )
        writer.finish()  # type: ignore[no-untyped-call]


def _chunk_compression(path: Path) -> CompressionType:
    with path.open("rb") as file, naming_damage(path):
        for one in StreamReader(file, emit_chunks=True, record_size_limit=None).records:
            if isinstance(one, records.Chunk | records.Message):
                return CompressionType[getattr(one, "compression", "").upper() or "NONE"]
    return CompressionType.NONE


def _rewrite_ros1(source: Path, target: Path, edit: MessageEdit) -> None:
    writer = rosbag1.Writer(target)
    with source.open("rb") as file:
        start = file.read(2**13)
    for kind in rosbag1.Writer.CompressionFormat:
        if f"compression={kind.name.lower()}".encode() in start:
            writer.set_compression(kind)
    with rosbag1.Reader(source) as reader, writer:
        # The writer refuses a second connection that differs only in its number.
        connections: dict[Any, Any] = {}
        for one in reader.connections:
            if (key := (one.topic, one.digest, one.ext)) not in connections:
                details: Any = {
                    "msgdef": one.msgdef.data,
                    "md5sum": one.digest,
                    **one.ext._asdict(),
                }
                connections[key] = writer.add_connection(one.topic, one.msgtype, **details)
        for one, time, data in read_records(source, reader.messages()):
            if (new := edit(one.topic, bytes(data))) is not None:
                writer.write(connections[one.topic, one.digest, one.ext], time, new)


REWRITERS = {".db3": _rewrite_sqlite, ".mcap": _rewrite_mcap, ".bag": _rewrite_ros1}
