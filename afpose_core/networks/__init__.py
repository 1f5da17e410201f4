"""EfficientPose and the refiner.

Each network is described once, against `Graph`. `keras_graph` builds it for training and
gradients, and `onnx_graph` for fast inference without TensorFlow.
"""
