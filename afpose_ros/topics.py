"""ROS's conventions for topic names. Launch files import this, so it needs no library."""

import re


def info_topic_beside(image_topic: str) -> str:
    folder, slash, _ = re.sub("/compressed(Depth)?$", "", image_topic).rpartition("/")
    return f"{folder}{slash}camera_info"
