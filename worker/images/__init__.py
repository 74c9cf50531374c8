"""The images that tasks run on."""

from worker.images.image import Image
from worker.images.supply import Images

__all__ = ["Image", "Images"]
