"""The demo's object: a bracket with a post, a knob and a fin, 14 cm across."""

import numpy as np
import trimesh

from afpose_core.geometry import Mesh

ORANGE, TEAL, YELLOW, CREAM = (232, 112, 36), (24, 140, 150), (245, 200, 40), (235, 230, 215)


def demo_part() -> Mesh:
    box, cylinder = trimesh.creation.box, trimesh.creation.cylinder
    pieces = (
        (box((100, 70, 14)), (0, 0, 7), ORANGE),
        (box((14, 70, 58)), (-43, 0, 43), ORANGE),
        (cylinder(15, 42, sections=32), (24, 13, 35), TEAL),
        (cylinder(8, 10, sections=24), (24, 13, 61), CREAM),
        (trimesh.creation.icosphere(2, 14), (-43, -20, 80), YELLOW),
        (box((44, 10, 26)), (-14, -24, 27), CREAM),
        (box((6, 24, 24)), (-53, 14, 44), TEAL),
    )
    placed = [piece.apply_translation(place) for piece, place, _ in pieces]
    whole = trimesh.util.concatenate(placed)
    colours = np.vstack([np.tile(colour, (len(piece.vertices), 1)) for piece, _, colour in pieces])
    return Mesh(np.array(whole.vertices) / 1000, np.array(whole.faces), colours.astype(np.uint8))
