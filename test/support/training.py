from afpose_core.networks.backend import tf


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def as_tensors(arrays):
    return {key: tf.constant(array, tf.float32) for key, array in arrays.items()}
