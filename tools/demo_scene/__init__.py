"""The procedural room behind the demo clip, with exact ground truth for tests. Metres, Z up, floor at z = 0."""

from tools.demo_scene.capture import write_capture, write_video
from tools.demo_scene.motion import cameras
from tools.demo_scene.picture import View, render
from tools.demo_scene.room import OBJECT_IDS

__all__ = ["OBJECT_IDS", "View", "cameras", "render", "write_capture", "write_video"]
