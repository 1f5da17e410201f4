"""Rough poses of a mesh in an RGB-D frame, by matching templates of its surface and outline.

Build `Templates` once for each mesh and a `FramePyramid` once for each frame, and give both to a
`TemplateSearch`.
"""

from afpose_core.matching.pyramid import FramePyramid
from afpose_core.matching.search import RankedPoses, TemplateSearch
from afpose_core.matching.templates import Templates

__all__ = ["FramePyramid", "RankedPoses", "TemplateSearch", "Templates"]
