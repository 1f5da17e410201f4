"""Score a model on a bag, or poses in a bag or on a live topic."""

from afpose_ros.launching import job_launch
from afpose_ros.parameters.jobs import EvaluateParameters


def generate_launch_description():
    return job_launch("evaluate_node", EvaluateParameters)
