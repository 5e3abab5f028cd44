"""A trained splat as a scene.

Without cameras, its frames are 24 renderings of 960 x 720 pixels. A far sky and sparse surroundings are set aside when
they are placed. Up is the axis along which an object has legs, or else the normal of the floor, or else the format's
habit. Without a floor, the views circle the object at three heights. With one, they are the places that show most of
what stands on it, facing the middle of the contents.
"""
