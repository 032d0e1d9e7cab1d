"""Image cubes."""

import numpy as np

import virgil as vg

from . import Case
from .basic import build_point_source, combine_points, rotate_points


def interpolate_planes(planes, plane_wavel, wavel):
    """Return the image at each `wavel`, along the leading axes."""
    weights = [np.interp(wavel, plane_wavel, row) for row in np.eye(len(plane_wavel))]
    return np.tensordot(weights, planes, (0, 0))


def get_pixel_offsets(cube):
    """Return the East and North offset (mas) of each pixel."""
    rows, columns = (((n - 1) / 2 - np.arange(n)) for n in cube.brightness.shape[1:])
    east, north = cube.pixel_scale_mas * np.array(np.meshgrid(columns, rows))
    east, north, _ = rotate_points((east, north, None), cube.rotation_deg)
    return east + cube.dra, north + cube.ddec


def build_points(wavel):
    image = interpolate_planes(PLANES, PLANE_WAVEL, wavel)
    cube_points = (*get_pixel_offsets(CUBE), image)
    return combine_points((build_point_source(), 1, 0, 0), (cube_points, 0.04 * image.sum(), 0, 0))


PLANE_WAVEL = np.array([1.5e-6, 1.6e-6, 1.7e-6, 1.72e-6, 2.1e-6])
PLANES = np.random.default_rng(6).random((5, 10, 13)) ** 3 * np.arange(1, 6)[:, None, None]
CUBE = vg.ImageCube(PLANES, PLANE_WAVEL, 0.6, 0.04, 1.0, -0.5, 25.0)
CASES = {"image_cube": Case(vg.System(star=vg.PointSource(), cube=CUBE), build_points)}
