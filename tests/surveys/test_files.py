"""Files as people save them."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from sweeps import cli

import mcengine as mc
from mcengine import designs as d

LIST, WARNER, ADDITIVE = d.ItemCount(items=3), d.Warner(p=0.7), d.Additive(mu_s=0)
rng = np.random.default_rng(1)
FRAME = pd.DataFrame(
    {"id": range(60), "y": rng.binomial(3, 0.5, 60), "arm": [0, 1] * 30, "w": rng.integers(2, 9, 60) / 4}
)
CLEAN = FRAME.to_csv(index=False)
COLUMNS = {"response": "y", "group": "arm", "weights": "w"}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "survey.csv").write_bytes(text.encode(encoding))
        return tmp_path / "survey.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        'The "spring" wave, 2026\n\n' + CLEAN.replace("\n", "\n\n") + ",,,\n",
        CLEAN.upper().replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        FRAME.to_csv(quoting=1, decimal=","),
        FRAME.astype(float).to_csv(),
        FRAME.assign(arm=FRAME.arm == 1).to_csv(),
        FRAME.assign(arm=["Control", "treatment ", "control", "Treatment"] * 15).to_csv(),
    ],
    ids=range(12),
)
def test_text_variants(saved, text):
    assert mc.estimate(saved(text), LIST, **COLUMNS) == mc.estimate(FRAME, LIST, **COLUMNS)


def test_excel_stata_and_spss_files_read_as_the_frame_does(tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1, index=False)
    FRAME.to_stata(tmp_path / "a.dta", value_labels={"arm": {0: "Control", 1: "Treatment"}})
    pyreadstat.write_sav(FRAME, str(tmp_path / "a.sav"))
    for name in ("a.xlsx", "a.dta", "a.sav"):
        assert mc.estimate(tmp_path / name, LIST, **COLUMNS) == mc.estimate(FRAME, LIST, **COLUMNS)


@pytest.mark.parametrize("name", ["a.xlsx", "a.dta", "a.sav"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, name):
    (tmp_path / name).write_text(CLEAN)
    with pytest.raises(mc.InputError, match="cannot be read"):
        mc.estimate(tmp_path / name, LIST, **COLUMNS)


def test_two_sheets_are_not_guessed_between(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME[:10].to_excel(book, sheet_name="pilot")
        FRAME.to_excel(book, sheet_name="main")
    with pytest.raises(mc.InputError, match="pilot, main"):
        mc.estimate(tmp_path / "a.xlsx", LIST, **COLUMNS)
    assert mc.estimate(tmp_path / "a.xlsx", LIST, **COLUMNS, sheet="main")["n_used"] == 60


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "60,,1,1\n61,99,1,1\n", "Row 63, column 'y', is 99"),
        (CLEAN + "60,4,0,1\n", "Row 62, column 'y', is 4"),
        (CLEAN + "60,two,0,1\n", "Row 62, column 'y', is 'two'"),
        (CLEAN + "60,1,2,1\n", "Row 62, column 'arm', is '2'"),
        (CLEAN + "60,1,1,-1\n", "Row 62, column 'w'.*negative"),
        (CLEAN + "60,1,1,1,5\n", "Row 62 has 5 cells"),
        (CLEAN + "60,1", "Row 62 has 2 cells"),
        (CLEAN + "Total,3,1,70\n", "Row 62 .* summary"),
        (CLEAN + '"60,1,1,1\n61,1,1,1\n', "quotation"),
        (CLEAN.replace("id", "y"), "both called 'y'"),
        (CLEAN.replace("arm", "arms"), "Did you mean 'arms'"),
        (FRAME.assign(arm=FRAME.arm + 1).to_csv(), "are 1 and 2. Give treated= "),
        ("y,arm,w\n", "no answers"),
        ("", "empty"),
    ],
    ids=range(14),
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(mc.InputError, match=message):
        mc.estimate(saved(text), LIST, **COLUMNS)


def test_the_treated_group_can_be_named():
    assert mc.estimate(FRAME.assign(arm=2 - FRAME.arm), LIST, **COLUMNS, treated=1) == mc.estimate(
        FRAME, LIST, **COLUMNS
    )


def test_words_and_missing_answers(saved):
    found = mc.estimate(saved("id,y\n1,Yes\n2,NO\n3,\n4,NA\n5,TRUE\n6,1\n"), d.Direct(), response="y")
    assert (found["n_used"], found["n_missing"], found["estimates"]["moment"]["estimate"]) == (4, 2, 0.75)


def mean_of(file, **options):
    return mc.estimate(file, ADDITIVE, response="y", **options)["estimates"]["moment"]["estimate"]


@pytest.mark.parametrize("text", ['y\n"1,500"\n"2,500"\n', "id;y\n1;1.500\n2;2.500\n"])
def test_a_mark_that_reads_both_ways_must_be_named(saved, text):
    with pytest.raises(mc.InputError, match=r"Row 2.*give decimal="):
        mean_of(saved(text))
    assert {mean_of(saved(text), decimal=mark) for mark in ".,"} == {2, 2000}


def test_a_mark_that_reads_one_way_is_found(saved):
    assert mean_of(saved("y\n1.500\n2.500\n")) == mean_of(saved("y\n1,5\n2,500\n")) == 2
    assert mean_of(saved("id;y\n1;1.500,5\n2;2.499,5\n")) == mean_of(saved('y\n"1,500.5"\n2499.5\n')) == 2000


@pytest.mark.parametrize("other", [2300, "2300"])
def test_a_point_that_may_separate_thousands_is_not_guessed(other):
    frame = pd.DataFrame({"y": [other, "1.800"]})
    with pytest.raises(mc.InputError, match="decimal"):
        mc.estimate(frame, ADDITIVE, response="y")
    assert mc.estimate(frame, ADDITIVE, response="y", decimal=",")["estimates"]["moment"]["estimate"] == 2050


@pytest.mark.parametrize("decimal", [None, ",", "."])
def test_a_cell_that_is_a_number_is_never_parsed(tmp_path, decimal):
    for cells, mean in (([1.375, 2.125], 1.75), ([1.375, 2.125, "2.5" if decimal == "." else "2,5", None], 2)):
        frame = pd.DataFrame({"y": cells, "id": 1})
        frame.to_excel(tmp_path / "a.xlsx", index=False)
        for source in (frame, tmp_path / "a.xlsx"):
            assert (
                mc.estimate(source, ADDITIVE, response="y", decimal=decimal)["estimates"]["moment"]["estimate"] == mean
            )


@pytest.mark.parametrize(
    ("options", "message"),
    [((), "give --encoding "), (("--encoding", "cp1252"), "Error: Row 4, column 'réponse', is 2.")],
    ids=["flag", "row"],
)
def test_the_command_line_names_what_to_mend(saved, options, message):
    file = saved("réponse\n1\n0\n2\n", "cp1252")
    arguments = ("estimate", file, "--design", "warner", "--set", "p=7/10", "--response", "réponse")
    assert message in cli(*arguments, *options, expect=2).stderr
