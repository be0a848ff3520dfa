"""The Arrow schema of every table in the lake. Field descriptions travel in the Parquet files and feed the docs."""

import pyarrow as pa


def column(name: str, kind: pa.DataType, description: str, unit: str = "") -> pa.Field:
    return pa.field(name, kind, metadata={"description": description, "unit": unit})


VIDEO = column("video", pa.string(), "The video's file name, made unique if needed")
FRAME = column("frame", pa.int64(), "Frame number, from 0, in presentation order")
TIME = column("time_s", pa.float64(), "Time since the first frame, from the file's timestamps", "s")
LABEL = column("label", pa.string(), "What was segmented: an animal, a part of one, or scenery")
INDIVIDUAL = column("individual", pa.string(), "Which animal it is, or belongs to")
DETECTION = column("detection", pa.int64(), "The mask's number within the video's segmentation")

MEASURES = [
    column("x", pa.float64(), "Mask centroid, or mean keypoint: rightwards from the centre of the first pixel", "px"),
    column("y", pa.float64(), "Mask centroid, or mean keypoint: downwards from the centre of the first pixel", "px"),
    column("area", pa.int64(), "Pixels in the mask; NULL for keypoints without one", "px²"),
    column("confidence", pa.float32(), "The model's confidence in the mask, 0 to 1"),
    column("x0", pa.int32(), "First column of the mask's box", "px"),
    column("y0", pa.int32(), "First row of the box", "px"),
    column("x1", pa.int32(), "Last column of the box", "px"),
    column("y1", pa.int32(), "Last row of the box", "px"),
    column("eccentricity", pa.float32(), "Of the ellipse with the mask's moments: 0 is round, near 1 is thin"),
    column("solidity", pa.float32(), "Area over the area of the convex hull"),
    column("orientation_deg", pa.float32(), "Long axis, from +x towards +y, 0 to 180; no head or tail", "°"),
]

VIDEOS = pa.schema(
    [
        VIDEO,
        column("frame_count", pa.int64(), "Frames in the file, counted rather than read from its header"),
        column("width", pa.int64(), "Width of the upright picture", "px"),
        column("height", pa.int64(), "Height of the upright picture", "px"),
        column("fps", pa.float64(), "Mean frame rate", "1/s"),
        column("duration_s", pa.float64(), "From the start of the first frame to the end of the last", "s"),
        column("mm_per_px", pa.float64(), "The scale; NULL until it is set", "mm/px"),
        column("trial_start_s", pa.float64(), "Analyses use frames from this time ...", "s"),
        column("trial_stop_s", pa.float64(), "... up to, but not including, this one", "s"),
        column("video_id", pa.string(), "Start of the content hash; names the video's folders"),
    ]
)

ZONES = pa.schema(
    [
        VIDEO,
        column("zone", pa.string(), "Its name"),
        column("number", pa.int32(), "Its bit in kinematics.zone_bits"),
        column("outline", pa.list_(pa.list_(pa.float64())), "Its corners, as [x, y]", "px"),
    ]
)

STIMULI = pa.schema([VIDEO, column("stimulus", pa.string(), "Its name"), TIME])

FRAMES = pa.schema([VIDEO, FRAME, TIME])

FRAME_INDEX = pa.schema(
    [
        *FRAMES,
        column("stamp", pa.int64(), "What identifies the frame's packet: its timestamp, or else its byte offset"),
        column("seek", pa.int64(), "For a keyframe, where to seek to reach it; otherwise NULL"),
    ]
)

DETECTIONS = pa.schema(
    [DETECTION, FRAME, LABEL, *MEASURES, column("mask", pa.binary(), "Run lengths of the box's pixels, as uint32")]
)

POINTS = column("points", pa.list_(pa.float64()), "x, y, z and confidence of each of the label's keypoints in turn")
POSED_DETECTIONS = DETECTIONS.append(POINTS)

Z = column("z", pa.float64(), "The third coordinate, in the unit of x and y; NULL in 2D")
KEYPOINTS = pa.schema(
    [
        *(VIDEO, FRAME, TIME, LABEL, INDIVIDUAL),
        column("keypoint", pa.string(), "The body part"),
        column("x", pa.float64(), "Rightwards from the centre of the first pixel", "px"),
        column("y", pa.float64(), "Downwards from the centre of the first pixel", "px"),
        Z,
        column("confidence", pa.float64(), "The model's likelihood for the point; NULL if it gave none"),
        column("filled", pa.bool_(), "The point was not seen, but filled in"),
    ]
)

EVENTS = pa.schema(
    [
        VIDEO,
        column("source", pa.string(), "labels, boris, rule or classifier"),
        column("behavior", pa.string(), "What happened"),
        column("subject", pa.string(), "Who did it"),
        column("partner", pa.string(), "With whom"),
        column("start_frame", pa.int64(), "First frame of the event"),
        column("stop_frame", pa.int64(), "Last frame of the event"),
        column("start_s", pa.float64(), "Time of the first frame, or the time that was scored in BORIS", "s"),
        column("stop_s", pa.float64(), "Time of the last frame, or the time that was scored in BORIS", "s"),
        column("duration_s", pa.float64(), "How long it lasts, with its last frame; 0 for a point event", "s"),
        column("modifier", pa.string(), "BORIS's modifiers"),
        column("comment", pa.string(), "The scorer's comment"),
    ]
)

ARENA = column("arena", pa.string(), "The dish or well that it is in, if arenas were drawn")
SURE = column("identity_confidence", pa.float32(), "Chance that the identity is right; NULL if the tracker cannot say")

LINKS = pa.schema(
    [DETECTION, INDIVIDUAL, ARENA, SURE, column("link_doubt", pa.float32(), "Chance that the link to here is wrong")]
)

FILLED = column("interpolated", pa.bool_(), "A person filled this gap: the row has a position but no mask")
TRACKS = pa.schema([VIDEO, FRAME, TIME, LABEL, INDIVIDUAL, *MEASURES, SURE, FILLED, ARENA, DETECTION, Z])

REGIONS = pa.schema([VIDEO, FRAME, LABEL, DETECTION])

CAMERA_PATH = pa.schema(
    [
        VIDEO,
        FRAME,
        column("shot", pa.int32(), "The frames of one shot could be laid on each other"),
        column("matrix", pa.list_(pa.float64()), "3 × 3, by rows: from this frame's pixels to its shot's first's"),
        column("blank", pa.bool_(), "There was nothing to go by, so the matrix is a guess"),
        column("misfit", pa.float64(), "How far parts of the background stray, as a share of the way that it came"),
        column("tolerance", pa.float64(), "A smaller movement of this video's camera is none", "px"),
        column("centred", pa.bool_(), "This video is a crop that follows one animal over a blank background"),
    ]
)
CAMERA_MOTION = pa.schema(
    [
        VIDEO,
        column("state", pa.string(), "In the trial: fixed, unknown (taken as fixed), followed or withheld"),
        column("note", pa.string(), "What that means for its measures, and why"),
    ]
)

MOMENTS = pa.schema(
    [
        VIDEO,
        column("kind", pa.string(), "crossing, jump, missing, extra, size or mask"),
        column("score", pa.float64(), "Roughly the chance that something is wrong"),
        INDIVIDUAL,
        column("partner", pa.string(), "The other animal in a crossing"),
        column("frame", pa.int64(), "Where an edit would start"),
        column("start_frame", pa.int64(), "First frame of the moment"),
        column("stop_frame", pa.int64(), "Last frame of the moment"),
        column("x", pa.float64(), "Where it happens", "px"),
        column("y", pa.float64(), "Where it happens", "px"),
        column("body_length", pa.float64(), "Of this kind of animal, typically", "px"),
        column("question", pa.string(), "What the Review page asks"),
    ]
)

QUALITY = pa.schema(
    [
        VIDEO,
        column("tracker", pa.string(), "The tracker that made the current result"),
        column("individuals", pa.int64(), "Animals in the tracks"),
        column("expected", pa.int64(), "The number of animals that was given"),
        column(
            "coverage", pa.float64(), "Share of animals × visited frames with a mask, of the expected number if given"
        ),
        column("doubtful_crossings", pa.int64(), "Unanswered crossings with a score of 0.05 or more"),
        column("doubtful_moments", pa.int64(), "Unanswered moments of any kind with such a score"),
        column(
            "appearance_accuracy",
            pa.float64(),
            "How often appearance told two animals apart in its test; 0.5 is chance",
        ),
        column("edits", pa.int64(), "Edits in force"),
        column("masks_by", pa.string(), "The model that drew the masks, and the share that SAM 2 drew"),
        column("mask_iou", pa.float64(), "Estimated IoU of the masks with the animals; NULL if it was not checked"),
        column("masks_sound", pa.bool_(), "Whether the masks can be trusted; NULL if they were not checked"),
        column("masks_warning", pa.string(), "Why they cannot be trusted"),
    ]
)
