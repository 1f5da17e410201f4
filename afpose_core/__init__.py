"""Markerless 6-DoF object pose from one RGB camera. This library never imports ROS."""
