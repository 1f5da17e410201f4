"""Remove the markers from a bag. Gemini's key comes from the environment, never an argument."""

from afpose_ros.launching import job_launch


def generate_launch_description():
    return job_launch(
        "inpaint_node",
        {
            "topics": "Image topics to clean, between commas",
            "copy_unchecked": "Topics or unlisted files to keep as they are, between commas",
            "leave_out": "Topics or unlisted files to leave out, between commas",
            "board": "A printed board's description, or a file from afpose board",
            "backend": "local, or gemini, which sends frames to Google",
            "gemini_model": "The Gemini model",
            "concurrency": "Gemini requests at once",
            "max_requests": "Stop after this many Gemini requests",
            "dry_run": "true to only count the frames and requests",
        },
    )
