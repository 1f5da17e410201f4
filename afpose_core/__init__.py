"""Markerless 6-DoF object pose from one RGB camera. This library never imports ROS."""

import os
import platform

# TensorFlow reads these when it is first imported, by whichever module.
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
if platform.machine() == "x86_64":
    # TensorFlow leaves oneDNN off without AVX-512, although it is faster with AVX2 too.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
