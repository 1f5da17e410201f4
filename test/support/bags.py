from pathlib import Path

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from afpose_ros.bags.writing import BUILDER, TYPES, header_message, message
from support.encodings import raw_fields

NEVER = QosTime(0, 0)
SENSOR_QOS = Qos(
    *(QosHistory.KEEP_LAST, 7, QosReliability.BEST_EFFORT, QosDurability.TRANSIENT_LOCAL),
    *(NEVER, NEVER, QosLiveliness.AUTOMATIC, NEVER, False),
)


def raw_image(stamp, image, encoding="rgb8", **options):
    fields = raw_fields(image, encoding, **options)
    fields["data"] = np.frombuffer(fields["data"], np.uint8)
    return message("sensor_msgs/Image", header_message(stamp), *fields.values())


def tf_message(stamp, parent, child, pose):
    stamped = BUILDER.transform_stamped(header_message(stamp, parent), child, pose)
    return message("tf2_msgs/TFMessage", [stamped])


def write_ros2(path, entries, *, storage="MCAP", compression=None, version=8):
    """Write (topic, time, message) entries."""
    writer = rosbag2.Writer(path, version=version, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, time, one in entries:
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, one.__msgtype__, typestore=TYPES, offered_qos_profiles=[SENSOR_QOS]
                )
            writer.write(connections[topic], time, TYPES.serialize_cdr(one, one.__msgtype__))
    return path


def write_ros1(path, entries):
    store, writer = get_typestore(Stores.ROS1_NOETIC), rosbag1.Writer(path)
    store.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )
    writer.set_compression(writer.CompressionFormat.LZ4)
    with writer:
        connections = {}
        for topic, time, one in entries:
            kind = one.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, kind, typestore=store, callerid="/me", latching=1
                )
            writer.write(
                connections[topic], time, TYPES.cdr_to_ros1(TYPES.serialize_cdr(one, kind), kind)
            )
    return path


def contents(path):
    """Return each message's topic, type, QoS, time and bytes, and the message itself."""
    with AnyReader([Path(path)], default_typestore=TYPES) as reader:
        return [
            (
                (one.topic, one.msgtype, one.ext, time, bytes(data)),
                reader.deserialize(data, one.msgtype),
            )
            for one, time, data in reader.messages()
        ]
