"""`frozen` on DETR's proposals: better on COCO's classes than the default, and worse in other fields."""
