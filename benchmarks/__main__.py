"""Time every feature beside its peer or baseline: `python benchmarks [PATTERN]`."""

import contextlib
import re
import sys
import tempfile

import commands
import designs
import kernels
import peers
import surveys
import sweeps
from timing import entry, print_table

from mcengine._utils.allocator import keep_freed_memory


def line(row):
    entries = [entry(*row.pair(size)) for size in row.sizes]
    sizes = f"{row.unit} {' / '.join(f'{size:,}' for size in row.sizes)}"
    return [row.feature, row.against, sizes, *entries, *[""] * (4 - len(entries))]


if __name__ == "__main__":
    keep_freed_memory()  # as a sweep does, and for the baselines too
    pattern = " ".join(sys.argv[1:])
    rows = (row for module in (kernels, designs, sweeps, commands, surveys, peers) for row in module.rows())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        header = ["Feature", "Against", "Sizes", "Small", "Usual", "Ten times", "Large"]
        print_table(header, (line(row) for row in rows if re.search(pattern, row.feature)))
