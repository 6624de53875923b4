"""What tests share: `tfrecord` writes and reads records, `batch` reads batches, `cli` runs the command."""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
