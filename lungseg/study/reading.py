"""What the reader adds to a study's report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """Both are free text, and appear in the report as they were typed."""

    reader: str = ""
    comment: str = ""
