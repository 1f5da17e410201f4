"""ROS 2 nodes, bags and the `afpose` command: thin adapters around `afpose_core`."""
