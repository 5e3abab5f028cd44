"""Ray-traced rooms with exact ground truth. Metres, Z up, floor at z = 0."""

from geosam3d.synthetic.generate import VERSION, write_room
from geosam3d.synthetic.room import CONDITIONS, Condition
from geosam3d.synthetic.walk import write_walk

__all__ = ["CONDITIONS", "VERSION", "Condition", "write_room", "write_walk"]
