"""The views around an object that a message can ask a user to record. Angles are in radians."""

import numpy as np

# Each side's azimuth, anticlockwise from above. The front is the side where a recording starts.
SIDES = {
    name: index * np.pi / 4
    for index, name in enumerate(
        (
            *("the front", "the front right", "the right", "the back right"),
            *("the back", "the back left", "the left", "the front left"),
        )
    )
}
HEIGHTS = {"low down": np.radians(15), "high up": np.radians(50)}
ABOVE = "straight above"
