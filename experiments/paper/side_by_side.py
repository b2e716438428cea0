"""Run the paper's experiments, and print its figures beside ours as Markdown tables.

The published figures are from Alghamdi, Coolen and Coolen-Maturi, "Reproducibility of estimates based on
randomised response methods".
"""

from pathlib import Path

import mcengine as mc

GAMMAS = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
BOOTSTRAP_MEANS = {
    1: [0.0797, 0.1155, 0.1435, 0.1711, 0.1957, 0.224, 0.2539, 0.282],
    2: [0.3301, 0.4578, 0.5645, 0.6551, 0.7309, 0.7967, 0.8496, 0.8902],
    3: [0.2736, 0.4077, 0.5385, 0.6553, 0.7595, 0.8498, 0.9177, 0.9602],
    4: [0.2742, 0.4102, 0.5403, 0.6569, 0.7616, 0.8516, 0.9163, 0.9593],
}
TABLE_6 = {100: (0.7415, 0.9155), 500: (0.7506, 0.9181), 1000: (0.7480, 0.9152)}
TABLE_7 = {5: (0.1684, 0.7853), 30: (0.7512, 0.9186), 100: (0.9795, 0.9935), 1000: (1, 1)}
TABLE_8 = {  # the lower RP with its interval, and then the upper
    1000: (0.7512, 0.7244, 0.7780, 0.9186, 0.9017, 0.9355),
    2000: (0.7511, 0.7322, 0.7700, 0.9192, 0.9073, 0.9311),
    5000: (0.7501, 0.7311, 0.7691, 0.9186, 0.9066, 0.9306),
    10000: (0.7497, 0.7307, 0.7687, 0.9184, 0.9064, 0.9304),
    20000: (0.7496, 0.7436, 0.7556, 0.9184, 0.9146, 0.9222),
    50000: (0.7494, 0.7456, 0.7532, 0.9183, 0.9159, 0.9207),
    100000: (0.7497, 0.7470, 0.7524, 0.9184, 0.9167, 0.9201),
}
TABLES_9_TO_14 = {  # technique, p, n and ε: the bootstrap, the lower and the upper RP
    ("GM", 0.7, 100, 0.1): (0.333, 0.133, 0.417),
    ("GM", 0.7, 300, 0.1): (0.473, 0.368, 0.526),
    ("GM", 0.7, 500, 0.1): (0.569, 0.502, 0.617),
    ("GM", 0.53, 100, 0.1): (0.246, 0.068, 0.374),
    ("GM", 0.53, 300, 0.1): (0.368, 0.277, 0.457),
    ("GM", 0.53, 500, 0.1): (0.445, 0.384, 0.528),
    ("MM", 0.7, 100, 0.1): (0.285, 0.083, 0.383),
    ("MM", 0.7, 300, 0.1): (0.422, 0.289, 0.468),
    ("MM", 0.7, 500, 0.1): (0.501, 0.417, 0.541),
    ("MM", 0.53, 100, 0.1): (0.285, 0.09, 0.39),
    ("MM", 0.53, 300, 0.1): (0.422, 0.31, 0.478),
    ("MM", 0.53, 500, 0.1): (0.501, 0.426, 0.552),
    ("EH", 0.7, 100, 0.1): (0.116, 0.016, 0.327),
    ("EH", 0.7, 300, 0.1): (0.19, 0.177, 0.358),
    ("EH", 0.7, 500, 0.1): (0.234, 0.275, 0.414),
    ("GM", 0.7, 100, 0.7): (0.989, 0.975, 0.99),
    ("GM", 0.7, 300, 0.7): (1, 1, 1),
    ("GM", 0.7, 500, 0.7): (1, 1, 1),
    ("GM", 0.53, 100, 0.7): (0.927, 0.915, 0.967),
    ("GM", 0.53, 300, 0.7): (1, 0.999, 1),
    ("GM", 0.53, 500, 0.7): (1, 1, 1),
    ("MM", 0.7, 100, 0.7): (0.985, 0.927, 0.974),
    ("MM", 0.7, 300, 0.7): (1, 1, 1),
    ("MM", 0.7, 500, 0.7): (1, 1, 1),
    ("MM", 0.53, 100, 0.7): (0.985, 0.937, 0.978),
    ("MM", 0.53, 300, 0.7): (1, 1, 1),
    ("MM", 0.53, 500, 0.7): (1, 1, 1),
    ("EH", 0.7, 100, 0.7): (0.699, 0.775, 0.891),
    ("EH", 0.7, 300, 0.7): (0.897, 0.974, 0.989),
    ("EH", 0.7, 500, 0.7): (0.964, 0.994, 0.997),
}


def results(name, folder="results"):
    return mc.run(Path(__file__).with_name(f"{name}.toml"), Path(folder, f"{name}.zarr")).load()


def bootstrap_table(table, folder="results"):
    if table == 1:
        return results("table_1", folder).rp
    return results("tables_2_to_4", folder).rp.sel(table=f"table_{table}")


def print_table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(map(str, header))} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |")


def pair(published, ours, digits=4):
    return f"{published:.{digits}f} / {float(ours.mean()):.{digits}f}"


def main():
    rows = {t: bootstrap_table(t) for t in BOOTSTRAP_MEANS}
    print_table(
        "Tables 1–4: mean RP",
        ["γ", *(f"Table {table}" for table in rows)],
        ([p, *(pair(BOOTSTRAP_MEANS[t][i], rp.sel(p=p), 3) for t, rp in rows.items())] for i, p in enumerate(GAMMAS)),
    )
    six, seven = results("table_6"), results("table_7").sel(n_o=1000)
    runs = [(f"Table 6, {count} runs", both, six.isel(replication=slice(count))) for count, both in TABLE_6.items()]
    runs += [(f"Table 7, n = {n}", both, seven.sel(n=n)) for n, both in TABLE_7.items()]
    print_table(
        "Tables 6 and 7: mean bounds",
        ["", "lower", "upper"],
        ([name, pair(lower, ds.rp_lower), pair(upper, ds.rp_upper)] for name, (lower, upper), ds in runs),
    )
    eight = results("table_8").drop_vars("status")
    print_table(
        "Table 8: bounds and intervals",
        ["n_o", "lower", "from", "to", "upper", "from", "to"],
        ([n_o, *map(pair, row, eight.sel(n_o=n_o).values())] for n_o, row in TABLE_8.items()),
    )
    ds, rows = results("tables_9_to_14"), []
    for (technique, p, n, epsilon), (rp, lower, upper) in TABLES_9_TO_14.items():
        at = ds.sel(technique=technique, p=p, n=n, epsilon=epsilon)
        spread = f"{pair(rp, at.rp, 3)} ({float(at.rp.std()):.3f})"
        name = technique if technique == "EH" else f"{technique}, p = {p}"
        rows.append([epsilon, name, n, spread, pair(lower, at.rp_lower, 3), pair(upper, at.rp_upper, 3)])
    print_table("Tables 9–14", ["ε", "method", "n", "bootstrap (sd over samples)", "lower", "upper"], rows)


if __name__ == "__main__":
    main()
