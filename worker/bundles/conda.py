"""Interpreters and compilers from conda-forge, laid out on the host for a path in a sandbox."""

from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler import exceptions

from sweepyard.orchestrator.spec.outcome import Fault, Outcome

_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_OLDEST_IMAGE = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}


async def install(
    specs: Sequence[str], folder: Path, *, prefix: str, architecture: str, cache: Path
) -> None:
    """Fills `folder` with packages that work at `prefix`. None of their scripts runs."""
    if architecture not in _PLATFORMS:
        raise Fault(
            Outcome.SETUP_ERROR,
            f"The task's image is for {architecture}, and harnesses are built only for "
            f"{' and '.join(_PLATFORMS)}. Use another image, or --force-build.",
        )
    platform = rattler.Subdir(_PLATFORMS[architecture])
    # Rattler's shared config names the host's mirrors and proxies.
    client = rattler.Client.from_config(rattler.Config.load_from_default_locations("sweepyard"))
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _OLDEST_IMAGE.items()
    ]
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=cache / "repodata", client=client),
            platforms=[platform, "noarch"],
            virtual_packages=system,
        )
        await rattler.install(
            records,
            folder,
            cache_dir=cache / "packages",
            platform=platform,
            client=client,
            alternative_target_prefix=prefix,
            execute_link_scripts=False,
            show_progress=False,
        )
    except (exceptions.SolverError, exceptions.InvalidMatchSpecError) as error:
        raise Fault(
            Outcome.SETUP_ERROR,
            f"conda-forge has no {', '.join(specs)} for {platform}: {str(error).strip()} "
            "Check the recipe's runtime_version, packages and build_packages.",
        ) from error
    except (exceptions.GatewayError, exceptions.InstallerError) as error:
        message = f"Cannot get {', '.join(specs)} from conda-forge: {error}"
        raise Fault(Outcome.SETUP_ERROR, message, transient=True) from error
