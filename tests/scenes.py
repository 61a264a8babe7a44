"""Composed scenes of coloured rectangles, written in the layouts that the publishers use."""

import json
import random

from PIL import Image, ImageDraw

# Four base and two novel classes of OV-COCO, with their LVIS synsets and ImageNet folders.
CLASSES = [
    ("bicycle", "red", "f", "bicycle.n.01", "n02834778"),
    ("bench", "green", "f", "bench.n.01", "n02828884"),
    ("horse", "blue", "c", "horse.n.01", "n02374451"),
    ("pizza", "yellow", "c", "pizza.n.01", "n07873807"),
    ("dog", "purple", "r", "dog.n.01", "n02084071"),
    ("cake", "orange", "r", "cake.n.03", "n07628870"),
]
CATEGORIES = [{"id": 3 * index + 1, "name": row[0]} for index, row in enumerate(CLASSES)]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def scenes(folder, ids, name="{:012d}.jpg"):
    """Draw a photo of two objects for each id, and return their annotations in COCO's format."""
    images, annotations = [], []
    for image_id in ids:
        rng = random.Random(image_id)
        width, height = (96, 72) if image_id % 3 else (72, 96)
        photo = Image.new("RGB", (width, height), "grey")
        for index in (image_id % 6, (image_id + 1 + image_id // 6 % 5) % 6):
            w, h = rng.randint(30, 50), rng.randint(30, 50)
            x, y = rng.randint(0, width - w), rng.randint(0, height - h)
            ImageDraw.Draw(photo).rectangle([x, y, x + w, y + h], CLASSES[index][1])
            annotations.append(
                {
                    "id": 10 * image_id + index,
                    "image_id": image_id,
                    "category_id": CATEGORIES[index]["id"],
                    "bbox": [x, y, w, h],
                    "area": w * h,
                    "iscrowd": 0,
                    "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]],
                }
            )
        path = folder / name.format(image_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        photo.save(path)
        images.append({"id": image_id, "width": width, "height": height, "file_name": name.format(image_id)})
    return {"images": images, "annotations": annotations, "categories": CATEGORIES}


def captions(instances):
    words = {category["id"]: category["name"] for category in CATEGORIES} | {1: "bike"}
    rows = [
        {"id": box["id"], "image_id": box["image_id"], "caption": f"A {words[box['category_id']]} on grey."}
        for box in instances["annotations"]
    ]
    return {"images": instances["images"], "annotations": rows}


def coco_mini(root):
    train = scenes(root / "train", range(1, 19))
    write_json(root / "annotations/instances_train.json", train)
    write_json(root / "annotations/captions_train.json", captions(train))
    write_json(root / "annotations/instances_val.json", scenes(root / "val", range(101, 109)))
    return root


def coco(root):
    train = scenes(root / "coco/train2017", range(1, 17))
    write_json(root / "coco/annotations/instances_train2017.json", train)
    write_json(root / "coco/annotations/captions_train2017.json", captions(train))
    write_json(
        root / "coco/annotations/instances_val2017.json", scenes(root / "coco/val2017", range(101, 105))
    )
    return root


def lvis(root):
    """As in LVIS v1, validation draws on both of COCO's folders, and images have no file name."""
    categories = [
        category
        | {"frequency": row[2], "synset": row[3], "image_count": 9, "synonyms": [row[0], f"toy_{row[0]}"]}
        for category, row in zip(CATEGORIES, CLASSES, strict=True)
    ]
    splits = {
        "train": {"train2017": range(1, 13)},
        "val": {"train2017": range(13, 17), "val2017": range(101, 105)},
    }
    for split, sources in splits.items():
        content = {"images": [], "annotations": [], "categories": categories}
        for source, ids in sources.items():
            part = scenes(root / "coco" / source, ids)
            content["annotations"] += [
                {k: v for k, v in box.items() if k != "iscrowd"} for box in part["annotations"]
            ]
            for image in part["images"]:
                shown = [box["category_id"] for box in part["annotations"] if box["image_id"] == image["id"]]
                image["coco_url"] = f"http://images.cocodataset.org/{source}/{image.pop('file_name')}"
                image["neg_category_ids"] = [c["id"] for c in categories if c["id"] not in shown][:2]
                image["not_exhaustive_category_ids"] = shown[: image["id"] % 2]
                content["images"].append(image)
        write_json(root / f"lvis/lvis_v1_{split}.json", content)
    return root


def objects365(root):
    """With a misspelt name, and one of the listed photos that were never published."""
    folder = root / "objects365"
    content = scenes(folder / "val", range(201, 204), "images/v1/patch0/objects365_v1_{:08d}.jpg")
    content["categories"] = [
        c | {"name": "Bakset" if c["id"] == 1 else c["name"].title()} for c in CATEGORIES
    ]
    lost = {
        "id": 320532,
        "width": 96,
        "height": 72,
        "file_name": "images/v1/patch6/objects365_v1_00320532.jpg",
    }
    content["images"].append(lost)
    content["annotations"].append(content["annotations"][0] | {"id": 1, "image_id": 320532})
    write_json(folder / "annotations/zhiyuan_objv2_val.json", content)
    for number in range(44):
        (folder / f"val/images/v{1 if number < 16 else 2}/patch{number}").mkdir(parents=True, exist_ok=True)
    return root


def imagenet(folder, pictures=5):
    for _, colour, _, _, wordnet_id in [*CLASSES, ("", "white", "", "", "n00000001")]:
        (folder / wordnet_id).mkdir(parents=True)
        for number in range(pictures):
            picture = Image.new("RGB", (60, 50), "grey")
            ImageDraw.Draw(picture).rectangle([number, 2 * number, 55, 45], colour)
            picture.save(folder / wordnet_id / f"{wordnet_id}_{number}.JPEG", "JPEG")
    return folder


def labelled(root, form, splits):
    """A user's dataset, with the ids of each split's photos. Returns (file, name, corners) for each split."""
    names, objects = {category["id"]: category["name"] for category in CATEGORIES}, {}
    for split, ids in splits.items():
        content, objects[split] = scenes(root / split / "images", ids, "{}.png"), []
        for image in content["images"]:
            width, height, lines, tags = image["width"], image["height"], "", ""
            for box in (box for box in content["annotations"] if box["image_id"] == image["id"]):
                (x, y, w, h), name = box["bbox"], names[box["category_id"]]
                objects[split].append((image["file_name"], name, [x, y, x + w, y + h]))
                shares = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
                lines += " ".join(map(str, [list(names.values()).index(name), *shares])) + "\n"
                sides = f"<xmin>{x + 1}</xmin><ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
                tags += f"<object><name>{name}</name><bndbox>{sides}</bndbox></object>"
            (labels := root / split / "labels").mkdir(exist_ok=True)
            if form == "yolo":
                (labels / f"{image['id']}.txt").write_text(lines)
            elif form == "voc":
                size = f"<size><width>{width}</width><height>{height}</height></size>"
                text = f"<annotation><filename>{image['file_name']}</filename>{size}{tags}</annotation>"
                (labels / f"{image['id']}.xml").write_text(text)
        if form == "coco":
            write_json(root / split / "labels/boxes.json", content)
    if form == "yolo":
        write_json(root / "data.yaml", {"names": list(names.values())})
    return objects
