"""`frozen` on DETR's boxes, which know COCO's classes best. Version 1 of the stored formats means this."""
