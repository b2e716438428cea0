"""The versions of the installed packages that a study uses."""

import contextlib
import importlib.metadata
import importlib.util
from collections.abc import Iterable
from pathlib import Path

from mcengine.provenance.source import digest


def versions_of_modules(modules: Iterable[str]) -> dict[str, str]:
    """By the names that they are installed under, such as scikit-learn for sklearn."""
    modules = set(modules)
    names = {module for module in modules if _provides(module)}
    if others := modules - names:
        providers = importlib.metadata.packages_distributions()  # which reads the file list of every package
        names |= {name for module in others for name in providers.get(module, [module])}
    return {name: version for name in sorted(names) if (version := version_of(name))}


def version_of(name: str) -> str | None:
    """A package that was built from a folder, or copied into place, may change and keep its number, so it also
    gets a digest. None if it is not installed."""
    try:
        package = importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        sources = _sources_digest(name)
        return sources and f"({sources})"
    if (record := package.read_text("RECORD")) is None:
        build = _sources_digest(name.replace("-", "_"))
    elif package.read_text("direct_url.json") is not None:
        own = (line for line in record.splitlines() if not line.startswith("..") and "-info/" not in line)
        build = digest("".join(sorted(line for line in own if ".pyc," not in line)).encode())
    else:
        build = None
    return f"{package.version} ({build})" if build else package.version


def _provides(module: str) -> bool:
    """Whether the package of that name holds the module."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        record = "\n" + (importlib.metadata.distribution(module).read_text("RECORD") or "")
        return f"\n{module}/" in record or f"\n{module}." in record
    return False


def _sources_digest(module: str) -> str | None:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    files = [file for folder in spec.submodule_search_locations or () for file in sorted(Path(folder).rglob("*.py"))]
    files = files or ([Path(spec.origin)] if spec.origin and spec.has_location else [])
    return digest(b"\0".join(file.read_bytes() for file in files)) if files else None
