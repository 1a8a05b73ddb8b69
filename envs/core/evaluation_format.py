"""What those who write an evaluation's folder and those who read it must agree on."""

from typing import Final

EVALUATION_FORMAT: Final = "turnhall.evaluation"
EVALUATION_VERSION = 1
SAMPLES_FILE = "samples.jsonl"
