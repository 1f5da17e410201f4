"""Settings that are declared once, and are a command's option, a parameter and a launch argument.

`ros2 launch` imports these modules with the system's Python, which does not see a virtual
environment. So they import nothing beyond the standard library, directly or not.
"""
