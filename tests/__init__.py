"""The folders here mirror the package's. `end_to_end` has the tests that cross all of them."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
