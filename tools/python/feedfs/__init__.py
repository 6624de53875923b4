"""Training batches from TFRecord files, without a copy.

with feedfs.mount("data/") as root:
    for batch in feedfs.Loader(root / "train", framework="torch"):
        ...
"""

from feedfs._dataloader import DataLoader
from feedfs._errors import DataError, DeviceError, Error, ReadError, SpecError, UsageError
from feedfs._frameworks import Batch, load
from feedfs._loader import Loader
from feedfs._mount import mount
from feedfs._native import VERSION

__all__ = [
    "Batch",
    "DataError",
    "DataLoader",
    "DeviceError",
    "Error",
    "Loader",
    "ReadError",
    "SpecError",
    "UsageError",
    "load",
    "mount",
]
__version__ = VERSION

# Tracebacks and pickles name the classes by where users find them.
for _class in (Loader, DataLoader, Error, DataError, DeviceError, ReadError, SpecError, UsageError):
    _class.__module__ = __name__
