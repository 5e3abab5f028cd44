"""Meshes as OBJ and GLB files."""

import io
import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image
from trimesh.exchange.gltf import export_glb

from geosam3d.assets.texture import Texture
from geosam3d.core.arrays import Array
from geosam3d.export.kinds import MATERIAL, TEXTURE, companion

JPEG_QUALITY = 88


@dataclass(frozen=True, eq=False)
class Part:
    """One named mesh of a file."""

    name: str
    vertices: Array  # (V, 3), in the file's coordinates
    faces: Array  # (F, 3)
    colours: Array | None = None  # (V, 3) uint8 sRGB
    texture: Texture | None = None


def write_obj(path: Path, parts: list[Part], record: dict[str, Any], picture: Path | None = None) -> None:
    """Faces share their vertices across the texture's seams, so the mesh stays closed. `record` goes in comments."""
    lines = [f"# {key}: {value if isinstance(value, str) else json.dumps(value)}" for key, value in record.items()]
    if textures := _on_one_image([part.texture for part in parts if part.texture]):
        picture, material = picture or companion(path, TEXTURE), companion(path, MATERIAL)
        Image.fromarray(textures[0].image).save(picture, quality=JPEG_QUALITY)
        material.write_text(f"newmtl surface\nKd 1 1 1\nKs 0 0 0\nmap_Kd {picture.name}\n", encoding="utf-8")
        lines.append(f"mtllib {material.name}")
        parts = [replace(part, texture=texture) for part, texture in zip(parts, textures, strict=True)]
    first_vertex = first_uv = 1
    for part in parts:
        lines.append(f"o {part.name}".rstrip("\\"))  # a backslash would join the next line to the name
        if part.colours is None:
            lines += _rows("v %.7g %.7g %.7g", part.vertices)
        else:
            lines += _rows("v %.7g %.7g %.7g %.3f %.3f %.3f", np.hstack([part.vertices, part.colours / 255]))
        if part.texture is None:
            lines += _rows("f %d %d %d", part.faces + first_vertex)
        else:
            corners = np.dstack([part.faces + first_vertex, part.texture.corners + first_uv]).reshape(-1, 6)
            lines += [*_rows("vt %.5f %.5f", part.texture.uv), "usemtl surface", "s 1"]
            lines += _rows("f %d/%d %d/%d %d/%d", corners)
            first_uv += len(part.texture.uv)
        first_vertex += len(part.vertices)
    path.write_text("\n".join([*lines, ""]), encoding="utf-8")


def write_glb(path: Path, parts: list[Part], record: dict[str, Any]) -> None:
    """`record` goes in the scene's extras."""
    scene = trimesh.Scene(metadata=dict(record))
    for part in parts:
        mesh = trimesh.Trimesh(part.vertices, part.faces, process=False)
        if part.texture:
            mesh = _textured(mesh, part.texture)
        elif part.colours is not None:  # glTF's vertex colours are linear
            linear = np.rint(255 * trimesh.visual.color.srgb_to_linear(part.colours / 255)).astype(np.uint8)
            mesh.visual = trimesh.visual.ColorVisuals(vertex_colors=linear)
        mesh.metadata["name"] = part.name
        scene.add_geometry(mesh, geom_name=part.name, node_name=f"{part.name} mesh")  # trimesh's root is named "world"
    path.write_bytes(export_glb(scene, include_normals=True, tree_postprocessor=_make_matte))


def _rows(pattern: str, table: Array) -> list[str]:
    return [pattern % tuple(row) for row in table.tolist()]


def _on_one_image(textures: list[Texture]) -> list[Texture]:
    """Side by side in a grid, so that an OBJ always comes with the same two files."""
    if len(textures) < 2:
        return textures
    across, side = math.ceil(len(textures) ** 0.5), max(len(each.image) for each in textures)
    size = side * np.array([across, -(-len(textures) // across)])
    image, placed = np.zeros((size[1], size[0], 3), np.uint8), []
    for at, each in enumerate(textures):
        (y, x), own = side * np.array(divmod(at, across)), len(each.image)
        image[y : y + own, x : x + own] = each.image
        placed.append(Texture((each.uv * own + (x, size[1] - y - own)) / size, each.corners, image))
    return placed


def _textured(mesh: trimesh.Trimesh, texture: Texture) -> trimesh.Trimesh:
    """glTF has one UV for a vertex, so those on seams are doubled. They keep their normal, and so show no crease."""
    origins, file = np.zeros(len(texture.uv), np.int64), io.BytesIO()
    origins[texture.corners] = mesh.faces
    Image.fromarray(texture.image).save(file, "JPEG", quality=JPEG_QUALITY)
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.open(file))
    visual = trimesh.visual.TextureVisuals(uv=texture.uv, material=material)
    normals = mesh.vertex_normals[origins]
    return trimesh.Trimesh(
        mesh.vertices[origins], texture.corners, vertex_normals=normals, visual=visual, process=False
    )


def _make_matte(tree: dict[str, Any]) -> None:
    """glTF's default material is metal, which shows nearly black."""
    tree["materials"] = tree.get("materials") or [{}]
    for material in tree["materials"]:
        material.setdefault("pbrMetallicRoughness", {})["metallicFactor"] = 0.0
    for mesh in tree["meshes"]:
        for primitive in mesh["primitives"]:
            primitive.setdefault("material", 0)
