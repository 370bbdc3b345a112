"""A table gives the same numbers however it was saved, or a message that names the fault."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stiefel_spca.cli.tables import read_table, refusals

pd = pytest.importorskip("pandas")
openpyxl = pytest.importorskip("openpyxl")

CLEAN = """id,day,kind,mass,price,gain
a1,2024-01-09,red,0.5,1065,-0.25
a2,2024-01-10,white,1.125,980,
a3,2024-01-11,red,2.75,12480.5,0.125
a4,2024-01-12,red,1.5,310,-1.5
"""
VALUES = [[0.5, 1065, -0.25], [1.125, 980, np.nan], [2.75, 12480.5, 0.125], [1.5, 310, -1.5]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, _, BODY = CLEAN.partition("\n")


def assert_clean(table):
    assert table.names == ["mass", "price", "gain"]
    np.testing.assert_array_equal(table.values, VALUES)
    reasons = {name: column.reason for name, column in table.aside.items()}
    assert reasons == {"id": "identifiers", "day": "dates", "kind": "text"}
    assert table.aside["id"].cells == ["a1", "a2", "a3", "a4"]


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " , "),
    "aligned by spaces": CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "points for thousands": GERMAN.replace("1065", "1.065").replace("12480", "12.480"),
    "spaces for thousands": GERMAN.replace("1065", "1\u00a0065").replace("12480", "12 480"),
    "commas for thousands": CLEAN.replace("1065", '"1,065"').replace("12480.5", '"$12,480.50"'),
    "other minus signs": CLEAN.replace("-0.25", "(0.25)").replace("-1.5", "−1.5"),
    "a trailing minus": CLEAN.replace("-0.25", "0.25-"),
    "percents": CLEAN.replace("-0.25", "-25%").replace("0.125", "12.5 %").replace("-1.5", "-150%"),
    "exponents": GERMAN.replace(";0,5", ";5,0E-01"),
    "a byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "a title": f"Sales\n\n{CLEAN}",
    "a padded title": f"Sales;;;;;\nExported;2024\n;;;;;\n{GERMAN}",
    "a title with commas": f"Sales, by day, in 2024\n{GERMAN}",
    "Excel's hint": f"sep=;\n{GERMAN}",
    "comments": f"# made, by, a, long, script, of, ours\n# in 2024\n{CLEAN}",
    "groups above": f",,,measured,,derived\n{CLEAN}",
    "units below": f"{HEADER}\n,,,kg,EUR,%\n{BODY}",
    "empty rows": CLEAN.replace("a3", "\n,,,,,\n  \na3") + ",,,,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "a footnote": CLEAN + "\nSource: our books\n",
    **{
        f"missing as {word}": CLEAN.replace("980,", f"980,{word}")
        for word in ("NA", "n/a", "NaN", "NULL", "None", "#N/A", "-", "?", ".", " ")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    assert_clean(read(FORMS[form]))


def test_every_format_gives_the_clean_table(read, tmp_path):
    read(CLEAN)
    frame = pd.read_csv(tmp_path / "table.csv", parse_dates=["day"])
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "t.PARQUET")
    assert_clean(read_table(tmp_path / "t.xlsx"))
    assert_clean(read_table(tmp_path / "t.PARQUET"))
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))
    np.save(tmp_path / "t.npy", VALUES)
    np.testing.assert_array_equal(read_table(tmp_path / "t.npy").X, VALUES)


@given(st.integers(0, 99), st.sampled_from([",.", ";,", "\t.", "\t,"]), st.booleans())
def test_what_pandas_writes_comes_back_to_the_last_bit(tmp_path_factory, seed, marks, index):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "any.csv"
    frame = pd.DataFrame(rng.normal(size=(300, 4)) * 10.0 ** rng.integers(-9, 9, 4))
    frame.mask(rng.random((300, 4)) < 0.02, inplace=True)
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=index)
    table = read_table(path)
    assert table.names == list("0123")
    np.testing.assert_array_equal(table.values, frame)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        (HEADER, "no rows"),
        (CLEAN.replace("2.75", "tbd"), "line 4 has 'tbd' under 'mass'"),
        (CLEAN.replace("0.5,1065", "<0.1,1065"), "line 2 has '<0.1' under 'mass'"),
        ("T\n\n" + GERMAN.replace("310", "#DIV/0!"), "line 7 has '#DIV/0!' under 'price'"),
        (CLEAN.replace("2.75", "inf"), "line 4 has 'inf'.*not finite"),
        (CLEAN.replace("2.75", "2.75%"), "line 4 has '2.75%'.*no %"),
        (CLEAN.replace("2.75", "2,75"), "line 4 has 7 cells"),
        (CLEAN + "a5,2024-01-13,red,1\n", "line 6 has 4 cells"),
        (CLEAN.replace("white", '"white'), "line 3 is not valid CSV"),
        (CLEAN + "Total,,,5.875,14835.5,-1.625\n", "line 6 is a summary, 'Total'"),
        (CLEAN + "mean:,,,1.5,3708,-0.5\n", "line 6 is a summary, 'mean:'"),
        (CLEAN + "tous,,,5.875,14835.5,-1.625\n", "line 6 is the total"),
        (CLEAN.replace("gain", "mass"), "repeats 'mass'"),
        ("a;b\n1,234;5\n2,500;7\n3,125;4\n", "line 2 has '1,234'.*--decimal"),
        ("a;b\n1.234;5\n2.500;7\n3.125;4\n", "line 2 has '1.234'.*--decimal"),
        ("a,b\nx,y\nz,y\n", "no column of numbers"),
        ("1.5,oops,3.5,0.2\n2.5,1.5,0.5,3\n1,2,4,1\n", "line 1 has 'oops' among numbers"),
        (CLEAN.encode("utf-16-le"), "not text in UTF-8.*--encoding"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("form", FORMS)
def test_a_long_table_is_read_as_a_short_one(read, form):
    *above, last = FORMS[form].rstrip("\r\n,").removesuffix("\n\nSource: our books").split("\n")
    last += "," * form.startswith("trailing sep")
    table = read("\n".join([*above, *[last] * 120]) + "\n\n")
    np.testing.assert_array_equal(table.values, VALUES + VALUES[-1:] * 119)
    assert table.lines[-1] == len(above) + 120
    assert table.aside["kind"].cells[:2] == ["red", "white"]


@pytest.mark.parametrize(
    ("between", "line"), [("", 202), ("\n", 203), ('"a\nb",,red,1,2,3\n', 204), ("x,,,,,\n", 203)]
)
def test_a_fault_far_down_has_its_line(read, between, line):
    with pytest.raises(ValueError, match=f"line {line} has 'tbd' under 'price'"):
        read(CLEAN + BODY * 49 + between + "z,2024-02-01,red,1,tbd,2\n")


def test_the_decimal_mark_can_be_given(read):
    text = "a;b\n1,234;5\n2,500;7\n3,125;4\n"
    assert read(text, decimal=",").values[0, 0] == 1.234
    assert read(text, decimal=".").values[0, 0] == 1234


def test_a_class_called_average_is_no_summary(read):
    assert read(CLEAN.replace("red", "average")).values.shape == (4, 3)


def test_numbers_that_are_no_variables_are_set_aside(read):
    rows = "".join(
        f"{i},{i * 37 % 11 + 500},{i % 3},{20240110 + 2 * i},7,,{i % 4},{i * i / 8}\n"
        for i in range(12)
    )
    table = read("n,patient_id,Class,date,k,blank,lipid,y\n" + rows)
    assert table.names == ["k", "lipid", "y"]
    assert table.account() == [
        "set aside as identifiers: n and patient_id",
        "set aside as class labels: Class",
        "set aside as dates: date",
        "set aside as empty: blank",
    ]


def test_row_names_as_r_writes_them(read):
    table = read('"a" "b"\n"1" 0.5 2\n"2" 1.5 3\n"3" 0.25 1\n')
    assert (table.names, table.values[0].tolist()) == (["a", "b"], [0.5, 2])


def test_numbers_as_names_are_told_from_a_missing_header(read, tmp_path):
    X = np.random.default_rng(0).normal(size=(6, 9))
    np.savetxt(tmp_path / "bare.txt", X)
    bare = read_table(tmp_path / "bare.txt")
    assert bare.names is None and "no header" in bare.notes[0]
    np.testing.assert_array_equal(bare.values, X)
    for names in (np.arange(9) / 2 + 1100, [7157, 1956, 672, 4609, 3845, 5728, 207, 596, 1029]):
        pd.DataFrame(X, columns=names).to_csv(tmp_path / "named.csv", index=False)
        assert read_table(tmp_path / "named.csv").names == list(map(str, names))
    assert len(read_table(tmp_path / "named.csv", header=0).values) == 7
    assert read("3,1,2\n1,5,3\n2,2,4\n", header=1).names == ["3", "1", "2"]


def test_wanted_variables_are_found_by_name_in_a_single_row(read):
    table = read("New rows\nGain,id,mass,extra\n1,a9,2,3\n", variables=["mass", "gain"])
    assert (table.values.tolist(), list(table.aside)) == ([[2, 1]], ["id", "extra"])
    with pytest.raises(ValueError, match="lacks the column 'prices'; is 'price' meant"):
        read(CLEAN, variables=["mass", "prices"])


def test_a_code_for_missing_is_pointed_out(read):
    assert "-999 under 'gain'" in read(CLEAN.replace("980,", "980,-999")).notes[0]


def test_two_sheets_of_data_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"note": ["read me"]}).to_excel(book, sheet_name="Notes")
        for name in ("A", "B"):
            pd.DataFrame({name: [1.5, 2.5], "y": [1, 3]}).to_excel(book, sheet_name=name)
    with pytest.raises(ValueError, match=r"--sheet with one of \['A', 'B'\]"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", sheet="b").names == ["B", "y"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.npy", "t.xls"])
def test_a_file_in_another_format_than_its_name_says(read, name):
    with pytest.raises(ValueError, match=f"{name}: .*save"):
        read(CLEAN, name)


def test_an_option_that_cannot_apply_is_refused(read):
    with pytest.raises(ValueError, match="--sheet means nothing"):
        read(CLEAN, sheet="A")


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(refusals, "MAX_CELLS", 20)
    monkeypatch.setattr("stiefel_spca.cli.tables.typed.MAX_WORKBOOK_BYTES", 20)
    frame = pd.DataFrame(np.eye(5), columns=list("abcde"))
    frame.to_csv(tmp_path / "t.csv")
    frame.to_excel(tmp_path / "t.xlsx")
    frame.to_parquet(tmp_path / "t.parquet")
    np.save(tmp_path / "t.npy", frame)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"over 20 .* the limit"):
            read_table(path)


def test_a_missing_extra_names_its_cure(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"pip install .*\[tables\]"):
        read(CLEAN)
