"""The tables that analyses write."""

import pyarrow as pa

from storage.schemas import ARENA, FRAME, INDIVIDUAL, LABEL, TIME, VIDEO, column

SHAPE_COMPONENTS, MIDLINE_POINTS = 5, 33


def _real(name: str, description: str, unit: str = "") -> pa.Field:
    return column(name, pa.float32(), description, unit)


def _lengths(name: str, description: str, per: str = "", unit: str = "") -> list[pa.Field]:
    """One column in pixels and one in millimetres, so that the two can never be pooled."""
    return [
        _real(f"{name}_px{per}", description, f"px{unit}"),
        _real(f"{name}_mm{per}", f"{description}; NULL until the video has a scale", f"mm{unit}"),
    ]


def _travel(name: str, description: str, per: str = "", unit: str = "") -> list[pa.Field]:
    """A length that may be measured in 3D, where coordinates are not pixels."""
    spatial = _real(f"{name}_units{per}", f"{description}, in the unit of 3D coordinates; NULL in 2D", f"units{unit}")
    return [*_lengths(name, description, per, unit), spatial]


_ROW = [VIDEO, FRAME, TIME, INDIVIDUAL]
_STRETCH = column("stretch", pa.int32(), "Rows of one stretch are one animal with no gap or jump between them")
_DURATION = _real("duration_s", "Time until the next frame that was looked at", "s")

KINEMATICS = pa.schema(
    [
        *_ROW,
        _STRETCH,
        _DURATION,
        _real("x", "Smoothed position; midway between the parts of an animal in parts", "px"),
        _real("y", "Smoothed position", "px"),
        _real("z", "Smoothed third coordinate, NULL in 2D. In 3D, x, y and z are not pixels", "units"),
        _real("x_mm", "The same; NULL until the video has a scale", "mm"),
        _real("y_mm", "The same; NULL until the video has a scale", "mm"),
        _real("z_mm", "The same; NULL in 2D, or until the video has a scale", "mm"),
        _real("area", "Of the animal's masks together", "px²"),
        *_travel("step", "Distance from the row before in this stretch"),
        *_travel("speed", "Speed", "_s", "/s"),
        *_travel("acceleration", "Size of the change in velocity", "_s2", "/s²"),
        *_travel("nearest", "Distance to the nearest other animal in the same arena"),
        _real("heading_deg", "From body to head, 0 to 360 from +x towards +y; NULL for an animal in one piece", "°"),
        _real("course_deg", "Direction of travel in x and y, 0 to 360 from +x towards +y", "°"),
        _real(
            "curvature",
            "Turning of the path in x and y, positive from +x towards +y; NULL when too slow",
            "rad/body length",
        ),
        column("immobile", pa.bool_(), "Slower than the threshold for long enough; NULL if there is no threshold"),
        column("zone_bits", pa.int64(), "Bit n is set while in zone number n of the zones view"),
        column("interpolated", pa.bool_(), "The animal was not seen: a short gap was bridged, or a person filled it"),
        column("merged", pa.bool_(), "It shares one mask with another animal, so it has no area"),
        column("inferred", pa.bool_(), "It is unseen between two sightings in one zone. Only zone_bits is given"),
    ]
)
BOUTS = pa.schema(
    [
        VIDEO,
        INDIVIDUAL,
        column("state", pa.string(), "immobile or moving"),
        column("start_frame", pa.int64(), "First frame of the bout"),
        column("stop_frame", pa.int64(), "Last tracked frame of the bout"),
        column("start_s", pa.float64(), "Time of the first frame", "s"),
        column("stop_s", pa.float64(), "Time of the last frame", "s"),
        column("duration_s", pa.float64(), "How long it lasts, with its last frame", "s"),
    ]
)

_MEASURE = [
    column("measure", pa.string(), "What was measured"),
    column("detail", pa.string(), "The zone or skin class that it concerns, if any"),
    column("value", pa.float64(), "In the unit beside it; NULL if too little was seen, or if there is none"),
    column(
        "unit", pa.string(), "mm where the video has a scale, otherwise px, or units in 3D; never pool different units"
    ),
    column(
        "coverage", pa.float64(), "The share of the trial, or of the bin, that the value is of. Totals cover no more"
    ),
]
MEASURES = pa.schema([VIDEO, INDIVIDUAL, ARENA, *_MEASURE, column("kind", pa.string(), "The kind of animal")])
TIME_BINS = pa.schema(
    [VIDEO, INDIVIDUAL, column("start_s", pa.float64(), "Start of the bin, in the video's time", "s"), *_MEASURE]
)

OCCUPANCY = pa.schema(
    [
        VIDEO,
        INDIVIDUAL,
        _real("x", "Centre of the bin", "px"),
        _real("y", "Centre of the bin", "px"),
        _real("seconds", "Time spent in the bin, unsmoothed", "s"),
    ]
)

POSTURES = pa.schema(
    [
        *(VIDEO, FRAME, TIME, LABEL, INDIVIDUAL, _STRETCH),
        *(
            _real(f"{end}_{axis}", f"The {end} end of the midline; NULL if coiled", "px")
            for end in ("head", "tail")
            for axis in "xy"
        ),
        _real("heading_deg", "From a point a fifth of the way down the body to the head, 0 to 360", "°"),
        _real("neck", "How far down the body that point is: 0.2, or more for a stout animal"),
        _real("confidence", "Chance that head and tail are the right way round, given the rest of the track"),
        _real("thickness_confidence", "The paper's: 1 − the ratio of the two ends' thicknesses"),
        column("thicker_end", pa.int8(), "1 if the head is the thicker end here, −1 if the tail is, 0 if neither"),
        column("coiled", pa.bool_(), "The body touches itself, so no midline is given"),
        column("filled", pa.bool_(), "Interpolated, by the paper's method"),
        *_lengths("length", "Along the midline"),
        _real("head_angle_deg", "Heading relative to the line from tail to head, −180 to 180", "°"),
        _real("curvature", "Share of the midline on one side of the tail–head line, less that on the other"),
        _real("straightness", "Distance from tail to head over the midline's length"),
        _real("swing_deg", "Heading less its running median", "°"),
        _real("amplitude_deg", "Hilbert envelope of the swing", "°"),
        _real("frequency_hz", "Hilbert frequency of the swing", "Hz"),
        column(
            "midline", pa.list_(pa.float32()), f"x, y of {MIDLINE_POINTS} evenly spaced points from head to tail", "px"
        ),
    ]
)
SPECTRA = pa.schema(
    [
        VIDEO,
        INDIVIDUAL,
        _real("frequency_hz", "Frequency", "Hz"),
        _real("power", "Welch density of the head's swing", "°²/Hz"),
    ]
)

SHAPES = pa.schema(
    [*_ROW, _STRETCH, *(_real(f"pc{n + 1}", f"Score on shape component {n + 1}") for n in range(SHAPE_COMPONENTS))]
)

PATTERNS = pa.schema(
    [
        *_ROW,
        _real("duration_s", "The time that this sample stands for", "s"),
        _real("x", "Position", "px"),
        _real("y", "Position", "px"),
        _real("pc1", "First principal component of the autoencoder's code"),
        _real("pc2", "Second principal component"),
        column("cluster", pa.int32(), "HDBSCAN cluster; for noise the nearest one, or −1 by the paper's method"),
        column("noise", pa.bool_(), "HDBSCAN put it in no cluster"),
        column("class", pa.string(), "The name that a person gave the cluster"),
    ]
)
