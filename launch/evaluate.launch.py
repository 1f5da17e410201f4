"""Score a model on a bag, or poses in a bag or on a live topic."""

from afpose_ros.launching import job_launch


def generate_launch_description():
    return job_launch(
        "evaluate_node",
        {
            "model": "The model's folder",
            "split": "A dataset's split",
            "depth": "true to use the depth images too",
            "depth_topic": "A bag's depth images",
            "track": "true to track through the frames, as the pose node does",
            "fixed_frame": "Track, and fuse in this TF frame",
            "estimate_topic": "Score this PoseStamped topic instead of running the model",
            "symmetry": "The mesh's symmetries, such as z or x:2,y:2",
        },
    )
