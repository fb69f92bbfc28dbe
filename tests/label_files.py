"""One set of boxes, written as each labelling tool would write it. `photos` maps names to (label, *corners) rows."""

import json
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pandas as pd
import yaml
from helpers import noise, save
from pycocotools import mask

from urine_lab.data.loading import load_table
from urine_lab.data.source import Source

WIDTH, HEIGHT = 40, 30
PHOTOS = {"a.png": [("rbc", 2, 3, 20, 25), ("cast", 10, 6, 30, 14)], "b.png": [("rbc", 4, 4, 12, 12)]}


def load(root, *, lenient=False, **settings):
    cache = Path(root).parent / ".cache"
    return load_table(Source.custom(root=str(root), **settings), cache, cache, lenient=lenient)


def boxes_in(table):
    rows = table.objects[table.objects["role"] == "object"]
    return sorted((Path(image).name, *box) for image, *box in rows.drop(columns="role").itertuples(index=False))


def expected(photos):
    return sorted((name, *box) for name, boxes in photos.items() for box in boxes)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def draw(folder, names, first_seed=0):
    for seed, name in enumerate(names, first_seed):
        save(noise(seed), folder / name)


def labels_of(photos):
    return sorted({box[0] for boxes in photos.values() for box in boxes}) or ["rbc"]


def diamond(left, top, right, bottom):
    x, y = (left + right) / 2, (top + bottom) / 2
    return [(left, y), (x, top), (right, y), (x, bottom)]


def turned(left, top, right, bottom):
    """The box that covers this one once it is rotated by 90 degrees."""
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    return x - height / 2, y - width / 2, x + height / 2, y + width / 2


def yolo(root, photos, form="box", class_list="classes.txt"):
    labels = labels_of(photos)
    write(root / class_list, yaml.safe_dump({"names": labels}) if "yaml" in class_list else "\n".join(labels))
    for name, boxes in photos.items():
        lines = []
        for label, left, top, right, bottom in boxes:
            points = [((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top)]
            points = diamond(left, top, right, bottom) if "polygon" in form else points
            values = [labels.index(label), *(np.array(points) / (WIDTH, HEIGHT)).ravel()]
            lines.append(" ".join(map(str, values + [0.9] * ("confidence" in form))))
        write((root / "labels" / name).with_suffix(".txt"), "\n".join(lines))


def box_rows(photos, form="corners"):
    rows = [(name, *box) for name, boxes in photos.items() for box in boxes or [("", *[np.nan] * 4)]]
    rows = pd.DataFrame(rows, columns=["image", "label", "xmin", "ymin", "xmax", "ymax"])
    if form == "fractions":
        rows[["xmin", "ymin", "xmax", "ymax"]] /= [WIDTH, HEIGHT] * 2
    if form == "makesense":
        rows = rows.assign(xmax=rows["xmax"] - rows["xmin"], ymax=rows["ymax"] - rows["ymin"])
        rows.columns = ["image_name", "label_name", "bbox_x", "bbox_y", "bbox_width", "bbox_height"]
        rows = rows.assign(image_width=WIDTH, image_height=HEIGHT)
    return rows


def box_csv(root, photos, form="corners"):
    box_rows(photos, form).to_csv(root / "boxes.csv", index=False)


def workbook(root, photos):
    with pd.ExcelWriter(root / "boxes.xlsx") as file:
        for at, (_, rows) in enumerate(box_rows(photos).groupby("label")):
            rows.to_excel(file, sheet_name=f"class {at}", index=False)


def voc(root, photos, form="box"):
    for name, boxes in photos.items():
        objects = ""
        for label, *box in boxes:
            corners = zip(("xmin", "ymin", "xmax", "ymax"), turned(*box) if form == "rotated" else box, strict=True)
            shape = "<bndbox>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in corners) + "</bndbox>"
            if form == "rotated":
                shape += "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
            if form == "polygon":
                shape = "<polygon>" + "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in diamond(*box)) + "</polygon>"
            objects += f"<object><name>{escape(label)}</name>{shape}</object>"
        write((root / "Annotations" / name).with_suffix(".xml"), f"<annotation>{objects}</annotation>")


def coco(root, photos, form="box"):
    labels, annotations = labels_of(photos), []
    for at, boxes in enumerate(photos.values()):
        for label, *box in boxes:
            left, top, right, bottom = turned(*box) if form == "rotated" else box
            entry = {
                "bbox": [left, top, right - left, bottom - top],
                "attributes": {"rotation": 90 * (form == "rotated")},
            }
            if form == "polygon":
                entry = {"segmentation": [np.ravel(diamond(*box)).tolist()]}
            if form == "mask":
                pixels = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
                pixels[top:bottom, left:right] = 1
                encoded = {"size": [HEIGHT, WIDTH], "counts": mask.encode(pixels)["counts"].decode()}
                entry = {"segmentation": encoded, "iscrowd": 1, "attributes": {"occluded": False}}
            annotations.append({"image_id": at, "category_id": labels.index(label), **entry})
    images = [{"id": at, "file_name": name} for at, name in enumerate(photos)]
    categories = [{"id": at, "name": label} for at, label in enumerate(labels)]
    write(root / "annotations/default.json", {"images": images, "categories": categories, "annotations": annotations})


def labelme(root, photos, form="rectangle"):
    for name, boxes in photos.items():
        shapes = [
            {"label": label, "shape_type": form, "points": diamond(*box) if form == "polygon" else [box[:2], box[2:]]}
            for label, *box in boxes
        ]
        write((root / "images" / name).with_suffix(".json"), {"shapes": shapes, "imagePath": "..\\old name.png"})


def via(root, photos, form="export"):
    def region(label, left, top, right, bottom):
        xs, ys = zip(*diamond(left, top, right, bottom), strict=True)
        drawn = {"name": "rect", "x": left, "y": top, "width": right - left, "height": bottom - top}
        if form == "makesense":
            drawn = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
        if form == "project":
            drawn = {"name": "ellipse", "cx": xs[1], "cy": ys[0], "rx": xs[1] - left, "ry": ys[0] - top, "theta": 0}
        return {"shape_attributes": drawn, "region_attributes": {"label": label, "quality": "good"}}

    regions = {name: [region(*box) for box in boxes] for name, boxes in photos.items()}
    if form == "csv":
        empty = [{"shape_attributes": {}, "region_attributes": {}}]
        rows = [(name, *map(json.dumps, own.values())) for name in regions for own in regions[name] or empty]
        columns = ["filename", "region_shape_attributes", "region_attributes"]
        pd.DataFrame(rows, columns=columns).to_csv(root / "via.csv", index=False)
        return
    listed = {name: dict(enumerate(own)) if form == "makesense" else own for name, own in regions.items()}
    content = {f"{name}123": {"filename": name, "regions": own} for name, own in listed.items()}
    write(root / "via.json", {"_via_img_metadata": content, "_via_settings": {}} if form == "project" else content)


def cvat(root, photos, form="box"):
    def shape(label, *box):
        left, top, right, bottom = turned(*box) if form == "rotated" else box
        drawn = f'box xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}" rotation="{90 * (form == "rotated")}"'
        if form == "polygon":
            drawn = 'polygon points="' + ";".join(f"{x},{y}" for x, y in diamond(*box)) + '"'
        if form == "mask":
            drawn = f'mask rle="0, 1" left="{left}" top="{top}" width="{right - left}" height="{bottom - top}"'
        return f"<{drawn} label={quoteattr(label)}/>"

    images = (
        f"<image name={quoteattr(n)}>{''.join(shape(*box) for box in boxes)}</image>" for n, boxes in photos.items()
    )
    write(root / "annotations.xml", f"<annotations><version>1.1</version>{''.join(images)}</annotations>")


FORMATS = [
    *((yolo, form) for form in ("box", "polygon", "box with confidence", "polygon with confidence")),
    (yolo, "box", "data.yaml"),
    (yolo, "box", "labels.txt"),
    *((box_csv, form) for form in ("corners", "fractions", "makesense")),
    (workbook,),
    *((voc, form) for form in ("box", "rotated", "polygon")),
    *((coco, form) for form in ("box", "rotated", "polygon", "mask")),
    *((labelme, form) for form in ("rectangle", "polygon")),
    *((via, form) for form in ("export", "project", "makesense", "csv")),
    *((cvat, form) for form in ("box", "rotated", "polygon", "mask")),
]
