"""The readers of `rosbags`, made to open every ROS 2 bag that rosbag2 writes.

rosbag2 stores a type's definition with the encoding `unknown` when it cannot find the type's
source, and `rosbags` then refuses the whole bag. These readers leave that one type undefined.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import apsw
from rosbags import rosbag2
from rosbags.interfaces import (
    Connection,
    ConnectionExtRosbag2,
    MessageDefinition,
    MessageDefinitionFormat,
)
from rosbags.rosbag2.reader import DirectoryReader
from rosbags.rosbag2.storage_mcap import McapReader, Schema
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

# afpose decodes a bag's own types only from definitions in this encoding.
MSG_ENCODING = "ros2msg"
UNDEFINED = MessageDefinition(MessageDefinitionFormat.NONE, "")
TOPICS_QUERY = """
    SELECT topics.id, name, type, serialization_format, count(messages.id)
    FROM topics LEFT JOIN messages ON topics.id = messages.topic_id GROUP BY topics.id
"""
DEFINITIONS_QUERY = """
    SELECT topic_type, encoded_message_definition FROM message_definitions WHERE encoding = ?
"""


class _Schemas(dict[int, Schema]):
    def __setitem__(self, key: int, schema: Schema) -> None:
        is_usable = schema.encoding == MSG_ENCODING
        super().__setitem__(key, schema if is_usable else schema._replace(encoding="", data=""))


class _McapFile(McapReader):
    def __init__(self, path: Any) -> None:
        super().__init__(path)
        self.schemas = _Schemas()


class _SqliteFile(Sqlite3Reader):
    def open(self) -> None:
        # A URI escapes `?`, `#`, `%` and bytes that are not UTF-8, which a plain name cannot hold.
        address = f"{Path(str(self.path)).resolve().as_uri()}?immutable=1"
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        self.dbconn = database = apsw.Connection(address, flags=flags)
        if self.path.stat().st_size % database.pragma("page_size"):
            raise rosbag2.ReaderError("its last page is incomplete")
        definitions = {}
        # Bags from before Iron hold no definitions.
        if database.table_exists("main", "message_definitions"):
            for kind, text in database.execute(DEFINITIONS_QUERY, (MSG_ENCODING,)):
                definitions[kind] = MessageDefinition(MessageDefinitionFormat.MSG, text)
        for number, topic, kind, serialisation, count in database.execute(TOPICS_QUERY):
            if not (isinstance(topic, str) and isinstance(kind, str)):
                raise rosbag2.ReaderError("a topic has no name or no type")
            definition = definitions.get(kind, UNDEFINED)
            details = ConnectionExtRosbag2(serialisation, [])
            self.connections.append(
                Connection(number, topic, kind, definition, "", count, details, self)
            )
        # Damage to a message's topic number would otherwise hide that message.
        total = database.execute("SELECT count(*) FROM messages").get
        if total != sum(one.msgcount for one in self.connections):
            raise rosbag2.ReaderError("some of its messages belong to no topic")


class _Folder(DirectoryReader):
    STORAGE_PLUGINS: Mapping[str, Any] = {"mcap": _McapFile, "sqlite3": _SqliteFile}


class Ros2Reader(rosbag2.Reader):
    STORAGE_PLUGINS: Mapping[str, Any] = {"dir": _Folder, ".mcap": _McapFile, ".db3": _SqliteFile}

    def file_connections(self) -> list[Connection]:
        """Ask the files, since metadata.yaml may differ from them, as after `ros2 bag reindex`."""
        files = self.storage.storages if isinstance(self.storage, _Folder) else [self.storage]
        return [connection for file in files for connection in file.connections]
