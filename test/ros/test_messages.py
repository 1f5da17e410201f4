from afpose_ros.messages import topic_names


def test_any_names_become_valid_and_distinct():
    names = ["cat", "M8 bolt", "M8-bolt", "6", "猫", "__x__"]
    assert list(topic_names(names).values()) == [
        "cat",
        "M8_bolt",
        "M8_bolt_2",
        "object_6",
        "object",
        "x",
    ]
