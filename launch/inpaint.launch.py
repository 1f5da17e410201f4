"""Remove the markers from a bag. Gemini's key comes from the environment, never an argument."""

from afpose_ros.launching import job_launch


def generate_launch_description():
    return job_launch(
        "inpaint_node",
        {
            "topics": "Image topics to clean, between commas",
            "board": "A board file, to be placed by the true poses",
            "backend": "local, or gemini, which sends frames to Google",
            "gemini_model": "The Gemini model",
            "concurrency": "Gemini requests at once",
            "max_requests": "Stop after this many Gemini requests",
            "dry_run": "true to only count the frames and requests",
        },
    )
