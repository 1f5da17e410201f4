"""Generated parts on tables and in bins, seen through imitations of real sensors.

`parts` makes meshes, `layouts` arranges them into a `Scene`, `rendering` draws one exactly, and
`depth_sensors` and `colour_cameras` spoil the result. `sets` joins these into BOP datasets.
"""
