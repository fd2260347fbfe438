"""Where the tests find the repository and what Cargo built."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILT = ROOT / "target/debug"
