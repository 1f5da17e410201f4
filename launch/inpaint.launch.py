"""Remove the markers from a bag. Gemini's key comes from the environment, never an argument."""

from afpose_ros.launching import job_launch
from afpose_ros.parameters.jobs import InpaintParameters


def generate_launch_description():
    return job_launch("inpaint_node", InpaintParameters)
