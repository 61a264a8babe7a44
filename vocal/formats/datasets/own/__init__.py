"""The user's own dataset, in COCO's, YOLO's or Pascal VOC's form."""
