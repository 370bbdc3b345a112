"""Files in the forms in which they are published give their measurements, and nothing else."""

import decimal
import gzip
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stiefel_spca.analysis.scored_rows import colouring_of
from stiefel_spca.cli.tables import read_table

pd = pytest.importorskip("pandas")
openpyxl = pytest.importorskip("openpyxl")

RNG = np.random.default_rng(0)
X = (10 + RNG.normal(size=(24, 1)) + RNG.normal(size=(24, 4))).round(2)
HOLED = np.where((np.arange(24)[:, None] % 7 == 2) & [0, 1, 0, 1], np.nan, X)
ABCD, YEARS = list("abcd"), ["2019", "2020", "2021", "2022"]
IDS = [f"r{i}" for i in range(24)]
MONTHS = [100 * year + month for year in (2001, 2002) for month in range(1, 13)]
DAYS = [f"2024-01-{day:02}" for day in range(1, 25)]


def lines(*rows, mark=","):
    return "".join(mark.join(map(str, row)) + "\n" for row in rows)


def body(labels=IDS, values=X, hole="", mark=",", cell="{}"):
    cells = [[hole if np.isnan(x) else cell.format(x) for x in row] for row in values]
    return lines(*([label, *row] for label, row in zip(labels, cells, strict=False)), mark=mark)


DOWNLOADS = {
    "Fama-French": (
        "Made from the 202401 database.\nMissing data are indicated by -99.99 or -999.\n\n\n"
        "  Average Value Weighted Returns -- Monthly\n,a,b,c,d\n"
        + body(MONTHS, HOLED, " -99.99", cell="{:7.2f}")
        + "\n\n  Annual Factors: January-December\n,a,b,c,d\n"
        + body([2001, 2002])
        + "\nCopyright 2024 Somebody, and another\n",
        ABCD,
        HOLED,
        "second table from line 34",
    ),
    "a wider second table": (
        "id,a,b,c,d\n" + body() + "\n" + lines(list("stuvwxyz"), *RNG.random((60, 8))),
        ABCD,
        X,
        "second table from line 27",
    ),
    "files run together": (("id,a,b,c,d\n" + body()) * 2, ABCD, X, "second table from line 26"),
    "Eurostat": (
        "freq,unit,geo\\TIME_PERIOD\t2019 \t2020 \t2021 \t2022 \n"
        + body([f"A,PC,{i}" for i in IDS], HOLED, ": c", "\t", "{} ").replace(" \n", " ep\n"),
        YEARS,
        HOLED,
        "flags",
    ),
    "Eurostat's legend": (
        "TIME,2019,2020,2021,2022\nGEO (Labels),,,,\n"
        + body(values=HOLED, hole=":")
        + ",,,,\nSpecial value,,,,\n:,not available,,,\n",
        YEARS,
        HOLED,
        "footnotes",
    ),
    "World Bank": (
        '\ufeff"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
        '"Country Name","Indicator","2018","2019","2020","2021","2022",\n'
        + body(
            [f'"Land, {i}","Population, total",""' for i in IDS], X * 1e6, cell='"{:.0f}"'
        ).replace("\n", ",\n"),
        YEARS,
        X * 1e6,
        "empty: 2018",
    ),
    "DataBank": (
        "Country,a,b,c,d\n"
        + body(values=HOLED, hole="..")
        + ",,,,\nLast Updated: 06/28/2024,,,,\n",
        ABCD,
        HOLED,
        "line 27",
    ),
    "FRED-MD": ("sasdate,a,b,c,d\nTransform:,5,5,2,1\n" + body(DAYS), ABCD, X, "line 2 as more"),
    "Qualtrics": (
        'ResponseId,a,b,c,d\nResponse ID,"How sweet,\nin all?",Sour?,Hot?,Salty?\n'
        + lines([f'"{{""ImportId"":""QID{j}""}}"' for j in range(5)])
        + body(),
        ABCD,
        X,
        "lines 2 and 4 as more",
    ),
    "Orange": (
        "kind\ta\tb\tc\td\ndiscrete\tc\tc\tc\tc\nclass\t\t\t\t\n" + body([0, 1] * 12, mark="\t"),
        ABCD,
        X,
        "class labels: kind",
    ),
    "GEO": (
        '!Series_contributor\t"A,,Name"\n' * 120
        + '\n!Sample_title\t"w"\t"x"\t"y"\t"z"\n!Sample_taxid\t"9606"\t"9606"\t"9606"\t"9606"\n'
        + '!series_matrix_table_begin\n"ID_REF"\t"a"\t"b"\t"c"\t"d"\n'
        + body(values=HOLED, hole="null", mark="\t")
        + "!series_matrix_table_end\n",
        ABCD,
        HOLED,
        "--transpose",
    ),
    "yfinance": (
        "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n" + body(DAYS),
        ["Close A", "Close B", "Open A", "Open B"],
        X,
        "dates: Date",
    ),
    "one ticker": (
        "Price,a,b,c,d\nTicker,A,A,A,A\nDate,,,,\n" + body(DAYS),
        ABCD,
        X,
        "dates: Date",
    ),
    "merged cells": (
        ",before,,after,\nid,u,v,u,v\n" + body(),
        ["u before", "v before", "u after", "v after"],
        X,
        "identifiers: id",
    ),
    "an instrument's settings": (
        "Instrument;NIR 5000;Serial;A-17;Lamp\nOperator;Ann;Site;Lab;B\n\nSample;a;b;c;d\n"
        + body(mark=";").replace(".", ","),
        ABCD,
        X,
        "title above line 4",
    ),
    "two axes": (
        "id/wavenumber,9090.9,8333.3,7692.3,7142.9\nid/wavelength,1100,1200,1300,1400\n" + body(),
        ["9090.9", "8333.3", "7692.3", "7142.9"],
        X,
        "line 2 as more",
    ),
    "spectra in columns": (
        "Wavelength (nm),a,b,c,d\n" + body(900.5 + 3.9 * np.arange(24)),
        ABCD,
        X,
        "--transpose",
    ),
    "a logger": ("t,a,b,c,d\n" + body(np.arange(24) / 10), ABCD, X, "an axis: t"),
    "write.csv": (
        '"","a","b","c","d"\n' + body(range(50, 2, -2), HOLED, "NA"),
        ABCD,
        HOLED,
        "ident",
    ),
    "rising numbers": ("n,a,b,c,d\n" + body(np.cumsum(RNG.integers(1, 4, 24))), ABCD, X, "ident"),
    "sparse numbers": ("n,a,b,c,d\n" + body(np.cumsum(RNG.integers(1, 999, 24))), ABCD, X, "ident"),
    "yyyymmdd": ("t,a,b,c,d\n" + body([20240100 + i for i in range(24, 0, -1)]), ABCD, X, "dates"),
    "air quality": (
        "Date;a;b;c;d;;\n" + body(DAYS, HOLED, "-200", ";").replace(".", ",").replace("\n", ";;\n"),
        ABCD,
        HOLED,
        "-200 as missing in 8 cells of b and d",
    ),
    "diagnoses": (body(RNG.integers(8e3, 9e8, 24)), None, X, "identifiers: column 1"),
    "prose above aligned columns": (
        "Means of the four stations, by month and year\nid  a  b  c  d\n" + body(mark="  "),
        ABCD,
        X,
        "title above line 2",
    ),
    "units after a gap": ("id,a,b,c,d\n\n,m,s,kg,A\n" + body(), ABCD, X, "line 3 as more"),
    "seeds": (lines(*X[:5], mark="\t\t") + lines(*X[5:], mark="\t"), None, X, "no header"),
    "Fama-French as text": (
        "Made in 2024.\n\nAverage Weighted Returns -- Monthly\n  a  b  c  d\n"
        + body(MONTHS, mark="  "),
        ABCD,
        X,
        "title above line 4",
    ),
    "bands": ("id,a,b,c,d\n,450,550,700,900\n" + body(), ABCD, X, "line 2 as more"),
    "auto-mpg": (
        "".join("   ".join(map(str, row)) + f'\t"car, {i}"\n' for i, row in enumerate(X)),
        None,
        X,
        "no header",
    ),
    "spaces and decimal commas": ("id a b c d\n" + body(mark=" ").replace(".", ","), ABCD, X, "id"),
    "ARFF": ("% Notes\n@relation x\n@attribute a real\n\n@data\n" + body(), None, X, "no header"),
}


@pytest.mark.parametrize("source", DOWNLOADS)
def test_a_download_gives_its_measurements_and_says_how(read, source):
    text, names, values, told = DOWNLOADS[source]
    table = read(text)
    assert table.names == names
    np.testing.assert_allclose(table.values, values, rtol=1e-15)
    assert told in " ".join(table.account())


def test_the_second_table_is_read_by_its_line(read):
    np.testing.assert_array_equal(read(DOWNLOADS["Fama-French"][0], header=34).values, X[:2])


def column(read, values, **options):
    """A table whose second variable holds these values."""
    text = lines(["a", "b"], *zip(np.resize(X[:, 0], len(values)), values, strict=True))
    return read(text, **options)


@pytest.mark.parametrize(
    ("measured", "codes"),
    [
        (X[:, 1], [-999, -9999]),
        (X[:, 1], [9.96921e36]),
        (X[:, 1] * 1e4, [-999]),
        ([-35.2, -8.1, -2, 0.5, 1.2, 3, 7.7, 125.4], [-99.99]),
        ([1, 2, 3, 4, 5], [98, 99]),
        ([-3, -2, -1, 0, 1, 2, 3], [-99]),
        ([0, 1], [-9]),
    ],
)
def test_a_code_that_repeats_and_stands_apart_is_missing(read, measured, codes):
    values = [*measured, *codes, *codes]
    table = column(read, values)
    np.testing.assert_array_equal(table.values[:, 1], [*measured, *[np.nan] * 2 * len(codes)])
    assert len(table.notes) == len(codes)
    np.testing.assert_array_equal(column(read, values, missing=["none"]).values[:, 1], values)


@pytest.mark.parametrize(
    "values",
    [
        [*range(18, 97, 3), 99, 99],  # ages
        [9.99, 19.99, 14.99, 29.99, 99.99, 99.99],  # prices
        [0, 0, 0, 0, *X[:, 1] + 100],
        [0, 1, 10, 100, 1000] * 2,  # doses
        [-1, 1] * 5,
        [-200, -100, 0, 100, 200] * 2,
        [*range(-98, -40, 3), -100, -100, -99, -99],  # decibels
        [*range(-9, 12), -9],  # degrees
        [*X[:, 1], -417.3, -417.3],  # outliers
    ],
)
def test_a_measurement_is_not_taken_for_a_code(read, values):
    np.testing.assert_array_equal(column(read, values).values[:, 1], values)


def test_marks_of_missing_cells_can_be_added(read):
    table = column(read, [1.5, "n.d.", 0, 2.5, "0.0", -5], missing=["n.d.", "0", "-5"])
    np.testing.assert_array_equal(table.values[:, 1], [1.5, np.nan, np.nan, 2.5, np.nan, np.nan])


def test_a_measurement_that_sorts_the_rows_is_fitted(read):
    rows = X[np.argsort(X.sum(axis=1))]
    table = read("size,a,b,c,d\n" + body((rows.sum(axis=1) * 1000).round(), rows))
    assert table.names == ["size", *ABCD] and "sorts" in table.notes[0]


def test_a_series_that_grows_steadily_is_no_axis(read):
    people = (5e6 * 1.01 ** np.arange(24)).round()
    assert (
        "people"
        in read(lines(["day", "people", "b"], *zip(DAYS, people, X[:, 0], strict=True))).names
    )


def test_keep_brings_a_column_back(read):
    text = "dose,year,b,c,d\n" + body(range(1, 25))
    assert read(text).names == list("bcd")
    assert read(text, keep=["Year", "dose"]).names == ["dose", "year", *"bcd"]
    with pytest.raises(ValueError, match="'dose' is a variable"):
        read(text, keep=["dose"], ignore=["dose"])


def test_samples_in_columns_keep_their_names_and_classes(read):
    labels = [f"g{i % 23},note" for i in range(24)]
    text = "gene,about,a,b,c,d\nkind,,ill,well,ill,well\n" + body(labels, HOLED)
    table = read(text, transpose=True, label="kind")
    np.testing.assert_array_equal(table.values, HOLED.T)
    assert table.names[:2] == ["g0 (line 3)", "g1"] and table.lines.tolist() == [3, 4, 5, 6]
    assert (table.aside["sample"].cells, table.aside["kind"].cells) == (ABCD, ["ill", "well"] * 2)
    assert read(DOWNLOADS["spectra in columns"][0], transpose=True).names[0] == "900.5"
    np.testing.assert_array_equal(read(lines(*X), transpose=True).values, X.T)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["µg", "Größe", "°C", "é", "€ ±½"])
def test_the_usual_encodings_need_no_option(read, encoding, name):
    table = read(f"{name},b\n1.5,2\n2.5,1\n0.5,4\n".encode(encoding))
    assert table.names == [name, "b"]
    assert (encoding in " ".join(table.notes)) == (encoding != "utf-8")


def test_any_separator_can_be_named(read):
    assert read("id~a~b~c~d\n" + body(mark="~"), separator="~").names == ABCD


def test_footnotes_do_not_hide_the_separator_of_a_wide_table(read):
    wide = np.tile(X[:5], 200)
    text = lines([f"v{j}" for j in range(800)], *wide, mark=";") + "Source: ours, 2024\n" * 3
    np.testing.assert_array_equal(read(text).values, wide)


def test_a_long_cell_is_read(read):
    table = read("id,a,b,c,d\n" + body(["ACGT" * 40_000, *IDS[1:]]))
    np.testing.assert_array_equal(table.values, X)


def test_parquet_categories_keep_their_order_for_the_legend(tmp_path):
    doses = pd.Categorical(["high", "low", "medium"] * 8, ["low", "medium", "high"], ordered=True)
    pd.DataFrame(X, columns=ABCD).assign(dose=doses).to_parquet(tmp_path / "t.parquet")
    assert colouring_of(read_table(tmp_path / "t.parquet")).classes == ["low", "medium", "high"]


def test_parquet_keeps_its_types_and_roles(tmp_path):
    prices = [decimal.Decimal(f"{x:.3f}") for x in X[:, 0]]
    frame = pd.DataFrame(X, pd.Index(RNG.permutation(24) + 2**60, name="wafer"), ABCD)
    sites = {"site": pd.Categorical([1, 7, 3] * 8), "shelf": ["1,2", "top", "low"] * 8}
    frame.assign(a=prices, **sites).to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    np.testing.assert_allclose(table.values, X, rtol=1e-15)
    assert table.aside["wafer"].cells == list(map(str, frame.index))
    pd.DataFrame().to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="no table"):
        read_table(tmp_path / "t.parquet")


def save_workbook(path, rows):
    if path.suffix == ".xls":
        book = pytest.importorskip("xlwt").Workbook()
        page = book.add_sheet("data")
        for i, row in enumerate(rows):
            for j, value in enumerate(row):
                page.write(i, j, value)
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
    book.save(path)


def test_a_workbooks_numbers_stay_as_they_are_and_an_unsaved_formula_is_named(tmp_path):
    rows = [["a", "b", "sum"], [1.125, "1,5", "=A2"], [2.5, "1.234,5", "=A3"], [3, 0.125, "=A4"]]
    save_workbook(path := tmp_path / "t.xlsx", rows)
    table = read_table(path, decimal=",")
    assert table.values.tolist() == [[1.125, 1.5], [2.5, 1234.5], [3, 0.125]]
    assert table.account() == ["set aside as formulas with no saved value: sum"]
    save_workbook(path, [*rows, ["=A4*2", 1]])
    with pytest.raises(ValueError, match="line 5 has 'a formula with no saved value' under 'a'"):
        read_table(path)


@pytest.mark.parametrize("mark", [",", " ", "\n"])
def test_a_packed_file_past_the_limit_is_refused_before_it_is_held(read, mark):
    packed = gzip.compress(f"1{mark}".encode() * 10**6) * 400
    tracemalloc.start()
    with pytest.raises(ValueError, match="over 50,000,000 cells"):
        read(packed, "t.csv.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_a_random_mixture_of_forms_gives_the_same_numbers(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n, p, turned = pick(12, 24, 130), pick(3, 5, 9), pick(False, False, True)
    values = (rng.normal(size=(n, p)) * pick(1, 5) + pick(0, 20)).round(2)
    values[rng.choice(n, 3, replace=False), rng.integers(p)] = np.nan
    hole = pick("", "NA", ":", "..", -99.99, -999)
    names = [f"größe{j}" for j in range(p)]
    labels = pick(
        [f"s{i}" for i in range(n)],
        [(2001 + i // 12) * 100 + i % 12 + 1 for i in range(n)],
        (500 + np.cumsum(rng.integers(1, 4, n))).tolist(),
    )
    cells = [[hole if np.isnan(x) else x for x in row] for row in values.tolist()]
    rows = [["key", *names], *([label, *row] for label, row in zip(labels, cells, strict=True))]
    if turned:
        rows = [list(row) for row in zip(*rows, strict=True)]
        rows[0][1:] = [f"s{i}" for i in range(n)]
    else:
        rows[1:1] = [["", *["kg"] * p], ["", *["continuous"] * p]][: pick(0, 1, 2)]
    rows = pick([], [["Survey of 2024"], []]) + rows + pick([], [[], ["Annual"], *rows[:3]])
    path = tmp_path_factory.getbasetemp() / pick("t.csv", "t.txt", "t.csv.gz", "t.xlsx", "t.xls")
    if ".xls" in path.suffix:
        save_workbook(path, rows)
    else:
        mark, point = pick(",.", ";,", ";.", "\t.", "\t,", "|.")
        spelled = [[str(x).replace(".", point) if type(x) is float else x for x in r] for r in rows]
        text = lines(*spelled, mark=mark).replace("\n", pick("\n", "\r\n"))
        data = text.encode(pick("utf-8", "utf-8-sig", "cp1252", "utf-16"))
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    table = read_table(path, transpose=turned)
    assert table.names == names
    np.testing.assert_array_equal(table.values, values)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_large_whole_amounts_and_a_gas_are_measurements_in_every_format(tmp_path, suffix):
    frame = pd.DataFrame({"period": 1.0 * np.array(MONTHS), "a": X[:, 0]})
    frame["population"], frame["NO"] = (1e6 * X[:, 1]).round(), (10 * X[:, 2]).round()
    path = tmp_path / f"t{suffix}"
    {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}[suffix](path)
    assert read_table(path).names == ["a", "population", "NO"]


def test_cells_parted_by_spaces_may_quote_a_comma(read):
    names = [f'"Name, no. {i}" "yes"' for i in range(24)]
    table = read('"who" "sure" "a" "b"\n' + body(names, X[:, :2], mark=" "))
    assert np.array_equal(table.values, X[:, :2]) and table.names == ["a", "b"]
