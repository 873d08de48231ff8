"""Made-up inputs, with the outputs that the trainers' own code gave. Each file names its source."""

import json
from pathlib import Path


def golden(name):
    return json.loads(Path(__file__).with_name(f"{name}.json").read_text(encoding="utf-8"))
