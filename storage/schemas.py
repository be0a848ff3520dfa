"""The Arrow schema of every table in the lake. Field descriptions travel in the Parquet files and feed the docs."""

import pyarrow as pa


def _column(name: str, kind: pa.DataType, description: str, unit: str = "") -> pa.Field:
    return pa.field(name, kind, metadata={"description": description, "unit": unit})


VIDEO = _column("video", pa.string(), "The video's file name, made unique if needed")
FRAME = _column("frame", pa.int64(), "Frame number, from 0, in presentation order")
TIME = _column("time_s", pa.float64(), "Time since the first frame, from the file's timestamps", "s")
LABEL = _column("label", pa.string(), "What was segmented: an animal, a part of one, or scenery")
INDIVIDUAL = _column("individual", pa.string(), "Which animal it is, or belongs to")
DETECTION = _column("detection", pa.int64(), "The mask's number within the video's segmentation")

MEASURES = [
    _column("x", pa.float64(), "Mask centroid, rightwards from the centre of the first pixel", "px"),
    _column("y", pa.float64(), "Mask centroid, downwards from the centre of the first pixel", "px"),
    _column("area", pa.int64(), "Pixels in the mask", "px²"),
    _column("confidence", pa.float32(), "The model's confidence in the mask, 0 to 1"),
    _column("x0", pa.int32(), "First column of the mask's box", "px"),
    _column("y0", pa.int32(), "First row of the box", "px"),
    _column("x1", pa.int32(), "Last column of the box", "px"),
    _column("y1", pa.int32(), "Last row of the box", "px"),
    _column("eccentricity", pa.float32(), "Of the ellipse with the mask's moments: 0 is round, near 1 is thin"),
    _column("solidity", pa.float32(), "Area over the area of the convex hull"),
    _column("orientation_deg", pa.float32(), "Long axis, from +x towards +y, 0 to 180; no head or tail", "°"),
]

VIDEOS = pa.schema(
    [
        VIDEO,
        _column("frame_count", pa.int64(), "Frames in the file, counted rather than read from its header"),
        _column("width", pa.int64(), "Width of the upright picture", "px"),
        _column("height", pa.int64(), "Height of the upright picture", "px"),
        _column("fps", pa.float64(), "Mean frame rate", "1/s"),
        _column("duration_s", pa.float64(), "From the start of the first frame to the end of the last", "s"),
        _column("video_id", pa.string(), "Start of the content hash; names the video's folders"),
    ]
)

FRAMES = pa.schema([VIDEO, FRAME, TIME])

FRAME_INDEX = pa.schema(
    [
        *FRAMES,
        _column("stamp", pa.int64(), "What identifies the frame's packet: its timestamp, or else its byte offset"),
        _column("seek", pa.int64(), "For a keyframe, where to seek to reach it; otherwise NULL"),
    ]
)

DETECTIONS = pa.schema(
    [DETECTION, FRAME, LABEL, *MEASURES, _column("mask", pa.binary(), "Run lengths of the box's pixels, as uint32")]
)

ARENA = _column("arena", pa.string(), "The dish or well that it is in, if arenas were drawn")
SURE = _column("identity_confidence", pa.float32(), "Chance that the identity is right; NULL if the tracker cannot say")

LINKS = pa.schema(
    [DETECTION, INDIVIDUAL, ARENA, SURE, _column("link_doubt", pa.float32(), "Chance that the link to here is wrong")]
)

FILLED = _column("interpolated", pa.bool_(), "A person filled this gap: the row has a position but no mask")
TRACKS = pa.schema([VIDEO, FRAME, TIME, LABEL, INDIVIDUAL, *MEASURES, SURE, FILLED, ARENA, DETECTION])

REGIONS = pa.schema([VIDEO, FRAME, LABEL, DETECTION])

MOMENTS = pa.schema(
    [
        VIDEO,
        _column("kind", pa.string(), "crossing, jump, missing, extra or size"),
        _column("score", pa.float64(), "Roughly the chance that something is wrong"),
        INDIVIDUAL,
        _column("partner", pa.string(), "The other animal in a crossing"),
        _column("frame", pa.int64(), "Where an edit would start"),
        _column("start_frame", pa.int64(), "First frame of the moment"),
        _column("stop_frame", pa.int64(), "Last frame of the moment"),
        _column("x", pa.float64(), "Where it happens", "px"),
        _column("y", pa.float64(), "Where it happens", "px"),
        _column("body_length", pa.float64(), "Of this kind of animal, typically", "px"),
        _column("question", pa.string(), "What the Review page asks"),
    ]
)

QUALITY = pa.schema(
    [
        VIDEO,
        _column("tracker", pa.string(), "The tracker that made the current result"),
        _column("individuals", pa.int64(), "Animals in the tracks"),
        _column("expected", pa.int64(), "The number of animals that was given"),
        _column(
            "coverage", pa.float64(), "Share of animals × visited frames with a mask, of the expected number if given"
        ),
        _column("doubtful_crossings", pa.int64(), "Unanswered crossings with a score of 0.05 or more"),
        _column("doubtful_moments", pa.int64(), "Unanswered moments of any kind with such a score"),
        _column(
            "appearance_accuracy",
            pa.float64(),
            "How often appearance told two animals apart in its test; 0.5 is chance",
        ),
        _column("edits", pa.int64(), "Edits in force"),
    ]
)
