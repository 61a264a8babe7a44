"""Small datasets, as a dict from each file's name to its text. None is a photo of 200 x 100."""

import io
import json

from PIL import Image

ROW, OTHER_ROW = "0 .5 .5 .2 .2\n", "0 .2 .2 .1 .1\n"
BOX, OTHER_BOX = ("bolt", 80, 40, 120, 60), ("bolt", 30, 15, 50, 25)
NAMES = {"classes.txt": "bolt"}
Image.new("L", (200, 100)).save(PHOTO := io.BytesIO(), "PNG")


def photos(*names):
    return dict.fromkeys(names)


def yolo(*stems, row=ROW):
    """Photos under images/ and their labels under labels/."""
    return {f"images/{s}.jpg": None for s in stems} | {f"labels/{s}.txt": row for s in stems}


def beside(*stems):
    return {f"{stem}.jpg": None for stem in stems} | {f"{stem}.txt": ROW for stem in stems}


def voc(filename, *names, more=""):
    sides = "<bndbox><xmin>80</xmin><ymin>40</ymin><xmax>120</xmax><ymax>60</ymax></bndbox>"
    things = "".join(f"<object><name>{name}</name>{sides}</object>" for name in names or ["bolt"])
    return f"<annotation>{more}<filename>{filename}</filename>{things}</annotation>"


def coco(*files, boxes=None, categories=({"id": 1, "name": "bolt"},), image=None):
    images = [
        {"id": i, "file_name": f, "width": 200, "height": 100} | (image or {}) for i, f in enumerate(files)
    ]
    boxes = [{"image_id": i} for i in range(len(files))] if boxes is None else boxes
    annotations = [{"image_id": 0, "category_id": 1, "bbox": [80, 40, 40, 20]} | box for box in boxes]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def contents(files):
    return {
        name: PHOTO.getvalue() if text is None else text if isinstance(text, bytes) else text.encode()
        for name, text in files.items()
    }


def write(root, files):
    for name, content in contents(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def labelme(photo, *shapes, **more):
    shapes = [
        {"label": "bolt", "shape_type": "rectangle", "points": [[120, 60], [80, 40]]} | s for s in shapes
    ]
    file = {"version": "5.5.0", "shapes": shapes, "imagePath": photo, "imageData": None}
    return json.dumps(file | {"imageHeight": 100, "imageWidth": 200} | more)


REGION = {"x": 40, "y": 40, "width": 20, "height": 20, "rotation": 0, "rectanglelabels": ["bolt"]}


def annotation(*values, size=(200, 100), **more):
    stated = {"to_name": "image", "original_width": size[0], "original_height": size[1]}
    return {"result": [stated | {"value": value} for value in values], "was_cancelled": False} | more


def task(photo, *annotations, **more):
    return {"data": {"image": photo}, "annotations": annotations} | more


CVAT_BOX = '<box label="bolt" xtl="80" ytl="40" xbr="120" ybr="60"/>'


def cvat(images, more=""):
    listed = "".join(f'<image name="{n}" width="200" height="100">{s}</image>' for n, s in images.items())
    return f"<annotations><version>1.1</version>{more}{listed}</annotations>"
