"""The base of every model."""

import hashlib

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Validators are built on first use, so that a command pays only for the models it touches.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def fingerprint(self) -> str:
        """A digest of the content, which a field added later with a default does not change."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()
