"""Draws the pictures, and tells the prompt where they are."""

import json

from PIL import Image, ImageDraw


def prepare_runtime(context):
    scenes = json.loads((context["task"].task_dir / "ground_truth.json").read_text())
    variables = {}
    for name, scene in scenes.items():
        picture = Image.new("RGB", (256, 256), scene["ground"])
        sides = {"triangle": 3, "circle": 90}[scene["shape"]]
        ImageDraw.Draw(picture).regular_polygon((128, 128, 90), sides, fill=scene["colour"])
        path = context["workspace"] / "in" / f"{name}.png"
        picture.save(path)
        variables[f"{name.upper()}_PICTURE"] = str(path)
    return variables
