"""Rigid bodies as MJCF, for MuJoCo, and as URDF.

Beside `model.xml` or `model.urdf`, each object has a textured OBJ and up to 32 convex hulls, which leave a mug hollow.
In URDF, several objects hang on floating joints, and each also has a file of its own. `transform.json` gives each
body's name, mass, position and `to_scene`.
"""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.export.bodies import MODEL, Body, write_bodies
from geosam3d.export.request import Request

SLAB = 0.05  # a prop's thickness, as a share of its length
_INERTIA = {"ixx": (0, 0), "iyy": (1, 1), "izz": (2, 2), "ixy": (0, 1), "ixz": (0, 2), "iyz": (1, 2)}  # MJCF's order


def write_mjcf(request: Request) -> None:
    save_mjcf(request.path / f"{MODEL}.xml", write_bodies(request))


def save_mjcf(path: Path, bodies: list[Body]) -> None:
    """Free bodies on a ground plane. Their collision hulls are in group 3, which viewers hide."""
    root = Element("mujoco", model=MODEL)
    SubElement(root, "option", integrator="implicitfast")
    assets, world = SubElement(root, "asset"), SubElement(root, "worldbody")
    SubElement(world, "light", pos="0 0 3", dir="0 0 -1", directional="true")
    SubElement(world, "geom", type="plane", size="0 0 1")
    for body in bodies:
        name = body.name
        node = SubElement(world, "body", name=name, pos=_numbers(body.position))
        SubElement(node, "freejoint", name=name)
        inertia = _numbers(np.array([body.inertia[at] for at in _INERTIA.values()]))
        SubElement(node, "inertial", pos=_numbers(body.centre), mass=_numbers(body.mass), fullinertia=inertia)
        SubElement(assets, "mesh", name=name, file=f"{name}.obj")
        shown = SubElement(node, "geom", type="mesh", mesh=name, contype="0", conaffinity="0", group="2")
        if body.textured:
            SubElement(assets, "texture", name=name, type="2d", file=f"{name}.png")
            SubElement(assets, "material", name=name, texture=name, specular="0")
            shown.set("material", name)
        for hull in body.collision_names:
            SubElement(assets, "mesh", name=hull, file=f"{hull}.obj")
            SubElement(node, "geom", type="mesh", mesh=hull, group="3")
        if body.propped:
            centre, size = _slab(body)
            SubElement(world, "geom", name=f"{name}.prop", type="box", pos=_numbers(centre), size=_numbers(size / 2))
    _save(path, root)


def write_urdf(request: Request) -> None:
    """Several bodies float in one tree. Not every simulator has such joints, so each gets a file of its own too."""
    bodies, path = write_bodies(request), request.path / f"{MODEL}.urdf"
    if len(bodies) == 1:
        _save(path, _robot(bodies[0].name, [_link(bodies[0])]))
        return
    world, rest = Element("link", name="world"), []
    for body in bodies:
        _save(path.with_stem(body.name), _robot(body.name, [_link(body)]))
        joint = Element("joint", name=f"{body.name}.joint", type="floating")
        SubElement(joint, "parent", link="world")
        SubElement(joint, "child", link=body.name)
        SubElement(joint, "origin", xyz=_numbers(body.position))
        rest += [_link(body), joint]
        centre, size = _slab(body)  # URDF has no ground
        for role in ("visual", "collision") if body.propped or body.position[2] == 0 else ():
            shape = SubElement(world, role)
            SubElement(shape, "origin", xyz=_numbers(centre))
            SubElement(SubElement(shape, "geometry"), "box", size=_numbers(size))
    _save(path, _robot(MODEL, [world, *rest]))


def _robot(name: str, elements: list[Element]) -> Element:
    robot = Element("robot", name=name)
    robot.extend(elements)
    return robot


def _link(body: Body) -> Element:
    link = Element("link", name=body.name)
    inertial = SubElement(link, "inertial")
    SubElement(inertial, "origin", xyz=_numbers(body.centre))
    SubElement(inertial, "mass", value=_numbers(body.mass))
    SubElement(inertial, "inertia", {key: _numbers(body.inertia[at]) for key, at in _INERTIA.items()})
    for role, name in [("visual", body.name), *(("collision", each) for each in body.collision_names)]:
        SubElement(SubElement(SubElement(link, role), "geometry"), "mesh", filename=f"{name}.obj")
    return link


def _slab(body: Body) -> tuple[Array, Array]:
    """The centre and the size of a box under it."""
    low, high = body.bounds[:, :2]
    thickness = SLAB * (high - low).max()
    return body.position + np.append((low + high) / 2, -thickness / 2), np.append(high - low, thickness)


def _numbers(values: Array | float) -> str:
    return " ".join(f"{value:.8g}" for value in np.ravel(values))


def _save(path: Path, root: Element) -> None:
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
