"""What the function of a figure takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import pandas as pd
import plotly.graph_objects as go
from pydantic import Field

from storage.videos import Video

Videos = Annotated[Sequence[Video], Field(min_length=1)]


@dataclass(frozen=True)
class Chart:
    """A figure (None for a plain table) and the data behind it.

    A trace whose points are moments of a video has the video's name as its `meta`, and frames as its `customdata`.
    """

    figure: go.Figure | None
    data: pd.DataFrame
    note: str = ""
