"""All that decides a bundle's content, and nothing that only decides how it is run."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import Field

from sweepyard.orchestrator.archive.packs import folder_digest
from sweepyard.orchestrator.formats.harnesses.runtimes import RUNTIMES, load_runtime
from sweepyard.orchestrator.spec.frozen import Frozen
from sweepyard.orchestrator.spec.harness import Recipe, Source
from sweepyard.worker.backend import BUNDLE_MOUNT

CODE_MOUNT = f"{BUNDLE_MOUNT}/src"
CODE_SCRIPT = Path(__file__).with_name("build_code.sh")


class BuildInputs(Frozen):
    source: Source
    architecture: str
    packages: tuple[str, ...]
    build_packages: tuple[str, ...]
    commands: tuple[str, ...]
    script_digest: str
    files: dict[str, str] = {}
    """Manifests, in place of the code."""
    over: str | None = None
    """The digest of a bundle of dependencies, if this is only the code that goes with it."""
    warm_up: Recipe | None = Field(default=None, exclude=True)
    """Started once to fill a cache, which changes nothing that runs and so is not in the key."""

    @classmethod
    def of(cls, recipe: Recipe, architecture: str) -> Self:
        runtime, package = load_runtime(recipe.runtime), recipe.source.package
        packages = [*runtime.packages, *recipe.packages]
        if runtime.interpreter:
            packages.append(f"{runtime.interpreter}={recipe.runtime_version or runtime.version}")
        install = recipe.install if recipe.source.url else None
        if package and not (install := recipe.install or runtime.install):
            packages.append(package)
        return cls(
            source=recipe.source.model_copy(update={"ref": None}),
            architecture=architecture,
            packages=packages,
            build_packages=(*runtime.build_packages, *recipe.build_packages),
            commands=filter(None, (install, recipe.build, runtime.finish)),
            script_digest=_script_digest(),
            warm_up=recipe if recipe.runtime == "node" else None,
        )

    def only_code(self, commands: tuple[str, ...], over: str) -> Self:
        changes = {"commands": commands, "over": over, "script_digest": _code_script_digest()}
        return self.model_copy(update=changes | {"packages": (), "build_packages": ()})

    @property
    def key(self) -> str:
        return self.fingerprint()[:32]


@cache
def _script_digest() -> str:
    return folder_digest(RUNTIMES, [path.name for path in RUNTIMES.glob("*.toml")])


@cache
def _code_script_digest() -> str:
    return hashlib.sha256(CODE_SCRIPT.read_bytes()).hexdigest()
