"""The YOLO11-seg family, through Ultralytics."""
