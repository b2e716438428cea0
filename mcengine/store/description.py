"""What a store records about its sweep, as rows of a name and a plain value: text, a number, a list or a dict."""

import json
from collections.abc import Iterator
from typing import Any

from mcengine.store.layout import Layout
from mcengine.store.record import Record

_MOST_CASES = 50
_MOST_FILES = 400


def design(record: Record) -> Iterator[tuple[str, Any]]:
    yield "study", record.study.name
    yield "replications", f"{record.replications:,}"
    yield "seed", record.seed
    grid = json.loads(json.dumps(record.grid.to_table()))  # with lists for tuples, as a file has it
    for name, entry in grid.items():
        if name in record.grid.cases:
            yield from ((f"{name}: {label}", case) for label, case in list(entry.items())[:_MOST_CASES])
        else:
            yield name, str(entry) if isinstance(entry, dict) else entry  # such a dict is a vector
    for rule in ("precision", "where"):
        distinct = {str(value): value for request in record.requests if (value := getattr(request, rule))}
        yield from ((rule, distinct[text]) for text in sorted(distinct))
    if record.same_data:
        yield "same_data", record.same_data


def provenance(layout: Layout) -> Iterator[tuple[str, Any]]:
    record = layout.record
    yield "store format", layout.format
    if record.study.version:
        yield "study version", record.study.version
    for versions in layout.versions:
        yield "libraries", ", ".join(f"{library} {version}" for library, version in versions.items())
    for one in record.accepted_changes:
        share = f"; {one['replayed']:,} of {one['stored']:,} replications replayed" if "replayed" in one else ""
        yield "change accepted", f"{one['date']}: {', '.join(one['changed'])}{share}"
    yield from ((f"file {name}", file.digest) for name, file in list(record.inputs.files.items())[:_MOST_FILES])
    yield from ((f"code of {name}", code) for name, code in record.study.code.items())
