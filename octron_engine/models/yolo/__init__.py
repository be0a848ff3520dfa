"""The YOLO11-seg and YOLO11-pose family, through Ultralytics."""
