"""Why a frame gave no pose, and what to do about it."""
