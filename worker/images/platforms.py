"""Processors, which images call amd64 and arm64, and uname calls x86_64 and aarch64."""

_UNAME = {"amd64": "x86_64", "arm64": "aarch64", "386": "i386"}
_IN_IMAGES = {"x86-64": "amd64", **{uname: name for name, uname in _UNAME.items()}}
_ALSO_RUNS = {"linux/amd64": "linux/386"}


def canonical_platform(platform: str) -> str:
    """As an image states it: linux/amd64 for x86_64. Empty for none."""
    processor = platform.lower().removeprefix("linux").removeprefix("/").partition("/")[0]
    return f"linux/{_IN_IMAGES.get(processor, processor)}" if processor else ""


def processor(platform: str) -> str:
    """amd64, for that platform in any spelling."""
    return canonical_platform(platform).removeprefix("linux/")


def uname_architecture(platform: str) -> str:
    """x86_64, for that platform in any spelling."""
    return _UNAME.get(processor(platform), processor(platform))


def needs_emulation(platform: str, machine: str) -> bool:
    return platform not in ("", machine, _ALSO_RUNS.get(machine))
