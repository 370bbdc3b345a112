"""Each rule of reading, on downloads that it must catch and on ordinary tables that it must not."""

import gzip
import re
import zipfile
from csv import QUOTE_ALL, QUOTE_NONNUMERIC
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stiefel_spca.cli.tables import read_table
from tests.tables.test_downloads import lines, save_workbook

pd, pa = map(pytest.importorskip, ("pandas", "pyarrow"))

N, ABCD = 200, list("abcd")
RNG = np.random.default_rng(0)
X = (15 + 2 * RNG.normal(size=(N, 1)) + RNG.normal(size=(N, 4))).round(2)
FRAME = pd.DataFrame(X, columns=ABCD)
REAL = Path(__file__).parents[3] / "shared/data/tables.npz"


def csv(**columns):
    return FRAME.assign(**columns).to_csv(index=False)


def told(table):
    return " ".join(table.account())


# Codes for missing values.


def ratings(low, high):
    return RNG.binomial(high - low, 0.5, N).clip(0) + low


@pytest.mark.parametrize(
    ("measured", "codes", "count"),
    [
        (X[:, 0], [-7999], 40),
        (X[:, 0], [6999], 2),
        (X[:, 0], [-273.15], 3),
        (X[:, 0], [85], 5),
        (X[:, 0], [0], 30),
        (X[:, 0], [-6999, 7999], 60),
        (X[:, 0], [-1.7e308], 3),
        (X[:, 0].round(), [255], 2),
        (X[:, 0].round(), [4294967295], 150),
        (ratings(1, 5), [9], 10),
        (ratings(1, 5), [9], 2),
        (ratings(1, 4), [7, 8, 9], 6),
        (RNG.integers(1, 8, N), [9], 10),
        (ratings(1, 2), [9], 4),
        (ratings(0, 1), [9], 4),
        (ratings(1, 5), [-1], 12),
        (ratings(0, 10), [55, 66], 4),
    ],
)
def test_a_value_that_repeats_and_stands_apart_is_pointed_out(read, measured, codes, count):
    column = measured.astype(float)
    column[RNG.permutation(N)[: count * len(codes)]] = np.repeat(codes, count)
    text = csv(e=column)
    advice = re.findall(r"--missing[ =](-?\d[\d.e+]*)", told(read(text)))
    expected = np.where(np.isin(column, codes), np.nan, column)
    np.testing.assert_array_equal(read(text, missing=advice).values[:, 4], expected)


@given(st.integers(0, 2**32), st.floats(2, 1e6), st.sampled_from([-1, 1]), st.integers(2, 99))
def test_the_digits_of_a_code_do_not_matter(tmp_path_factory, seed, distance, side, count):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "coded.csv"
    column = rng.normal(rng.normal(0, 50), rng.uniform(1, 9), N).round(2)
    column[:count] = code = round(column.mean() + side * distance * np.ptp(column), 1)
    path.write_text(csv(e=rng.permutation(column)))
    assert re.search(rf"(took|read) {code:.15g} ", told(read_table(path)))


def test_the_advice_says_when_a_code_is_a_measurement_elsewhere(read):
    glucose = np.where(np.arange(N) % 9, 8 * X[:, 0], 0).round()
    assert "other columns" not in told(read(csv(glucose=glucose)))
    assert "other columns too" in told(read(csv(glucose=glucose, births=RNG.poisson(2, N))))


@pytest.mark.parametrize("code", [-999.9, -3.4e38])
def test_a_code_in_single_precision_is_known_as_it_was_typed(tmp_path, code):
    frame, path = FRAME.astype("float32"), tmp_path / "t.parquet"
    frame.iloc[5, 1] = code
    frame.to_parquet(path)
    (advice,) = re.findall(r"--missing[ =](\S+)\)", told(read_table(path)))
    assert float(advice) == code
    assert np.argwhere(np.isnan(read_table(path, missing=[advice]).values)).tolist() == [[5, 1]]


# Columns that count time.

HOURS = pd.date_range("2014-12-28", periods=N, freq="h")
MINUTES = pd.date_range("2020-03-01 22:00", periods=N, freq="10min")
WORKDAYS = pd.bdate_range("2019-11-01", periods=N)


def calendar(when, names):
    parts = when.year, when.month, when.day, when.hour, when.minute
    return dict(zip(names.split(), parts, strict=False))


CLOCKS = {
    "hourly": calendar(HOURS, "year month day hour"),
    "shuffled": calendar(HOURS[RNG.permutation(N)], "year month day hour"),
    "abbreviated": calendar(MINUTES, "YEAR MO DY HR MN"),
    "in German": calendar(HOURS, "Jahr Monat Tag Stunde"),
    "newest first": calendar(HOURS[::-1], "Jahr Monat Tag Stunde"),
    "working days": calendar(WORKDAYS, "an mois jour"),
    "day of the year": {"Year": WORKDAYS.year, "DOY": WORKDAYS.dayofyear},
    "decimal years": {"when": (1958 + np.arange(N) / 12).round(3)},
    "Unix time": {"dt": 1_700_000_000 + np.cumsum(RNG.integers(30, 900, N))},
    "in milliseconds": {"stamp": 1_700_000_000_000 + np.cumsum(RNG.integers(30, 900, N))},
    "uneven seconds": {"Time (s)": np.cumsum(RNG.exponential(size=N)).round(3)},
    "after a date": {"Date": HOURS.date, "elapsed_h": np.arange(N) / 4},
    "quarters": {"yyyy": 1960 + np.arange(N) // 4, "q": np.arange(N) % 4 + 1},
    "waves of a panel": {"wave": np.arange(N) % 10 + 1},
    "date and hour": {"MESS_DATUM": HOURS.strftime("%Y%m%d%H")},
}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("first", [True, False])
def test_a_column_that_only_counts_time_is_set_aside(read, clock, first):
    frame = FRAME.assign(**CLOCKS[clock])
    table = read(frame[[*CLOCKS[clock], *ABCD] if first else frame.columns].to_csv(index=False))
    assert table.names == ABCD and list(table.aside) == list(CLOCKS[clock])


MEASUREMENTS = {
    "hours": RNG.integers(0, 60, N),
    "time": RNG.exponential(300, N).round(),
    "HR": RNG.integers(55, 120, N),
    "Mo": RNG.integers(1, 12, N),
    "rating": np.sort(ratings(0, 10)),
    "dose": np.arange(N) % 4 * 10,
    "age": (RNG.integers(20, 60, (20, 1)) + np.arange(10)).ravel(),
    "people": (1.0e9 * 1.002 ** np.arange(N)).round(),
    "rain so far": np.cumsum(RNG.exponential(size=N)).round(1),
    "gdp": RNG.integers(10**12, 10**13, N),
    "ledger": [f"{abs(x)}{'-' * (x < 0)}" for x in RNG.integers(-900, 900, N).tolist()],
    "debits": [f"{x:.2f}-" for x in X[:, 0] ** 2],
}


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_a_measurement_that_resembles_a_clock_or_a_label_is_fitted(read, name):
    table = read(csv(**{name: MEASUREMENTS[name]}))
    assert table.names == [*ABCD, name] and not table.account()


# Text.


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_digits_that_are_text_stay_text(tmp_path, suffix):
    texts = {
        "account": [str(x) for x in RNG.integers(10**15, 10**16, 30)],
        "district": [f"{x:05d}" for x in RNG.integers(0, 30_000, 30)],
    }
    if suffix != ".csv":
        texts["phone"] = [str(x) for x in RNG.integers(10**6, 10**7, 30)]
    frame, path = FRAME[:30].assign(**texts), tmp_path / f"t{suffix}"
    save = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}[suffix]
    save(path, index=False)
    table = read_table(path)
    assert table.names == ABCD
    assert {name: column.cells for name, column in table.aside.items()} == texts
    assert read_table(path, keep=["district"]).names == [*ABCD, "district"]


def test_digits_in_quotes_are_text_unless_all_numbers_have_quotes(read):
    frame = FRAME.assign(note="a, b", postal=RNG.integers(10**4, 10**5, N).astype(str))
    assert read(frame.to_csv(index=False, quoting=QUOTE_NONNUMERIC)).names == ABCD
    assert read(frame.to_csv(index=False, quoting=QUOTE_ALL)).names == [*ABCD, "postal"]


def test_numbers_that_are_all_written_as_text_are_numbers(tmp_path, read):
    padded = (10 * FRAME[:30]).round().map("{:04.0f}".format)
    padded.to_parquet(tmp_path / "t.parquet")
    padded.to_excel(tmp_path / "t.xlsx", index=False)
    padded.to_csv(tmp_path / "t.csv", index=False)
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_table(path).values, (10 * X[:30]).round())


@pytest.mark.parametrize(
    "cells", [["1984-", "1907-"], ["1984-", "1901-1977"], ["65-", "18-"], ["18-24", "25-34", "65+"]]
)
def test_ranges_are_neither_numbers_nor_dates(read, cells):
    assert read(csv(span=np.resize(cells, N))).account() == ["set aside as text: span"]


@pytest.mark.parametrize("row", [0, 7, N - 1])
def test_a_row_called_average_is_a_summary_only_if_its_numbers_are(read, row):
    frame = FRAME.assign(quality=["good", "poor"] * (N // 2))
    frame.loc[row, "quality"] = "average"
    assert len(read(frame.to_csv(index=False)).values) == N
    frame.loc[row, ABCD] = frame[ABCD].drop(row).mean().round(2)
    with pytest.raises(ValueError, match=f"line {row + 2} is a summary"):
        read(frame.to_csv(index=False))


# Headers of several rows.


def beneath(head, labels, mark=","):
    return head + lines(*([label, *row] for label, row in zip(labels, X, strict=True)), mark=mark)


IDS, STAMPS = [f"s{i}" for i in range(N)], HOURS.astype(str)
HEADERS = {
    "a buoy": (beneath("#id a b c d\n#- m/s m/s hPa degC\n", IDS, "  "), ABCD),
    "prose above names": (beneath("# made by our own script\n# id a b c d\n", IDS, " "), ABCD),
    "a logger's details": (
        beneath("TOA5,Mast,CR1000,4711,Hourly\nTIMESTAMP,a,b,c,d\nTS,V,Deg C,%,mm\n", STAMPS),
        ABCD,
    ),
    "a unit of 1": (beneath("id,a,b,c,d\n,m,1,kg,m/s\n", IDS), ABCD),
    "heights above dates": (beneath("when,a,b,c,d\nheight,10,17.5,10,12\n", STAMPS), ABCD),
    "doses above an axis": (beneath("x,a,b,c,d\ndose,0,15,10,20\n", np.arange(N) / 4), ABCD),
    "channels above names": (beneath("id,a,b,c,d\nchannel,14,12,17,13\n", IDS), ABCD),
    "limits without a label": (beneath("id,a,b,c,d\n,0.05,0.01,0.2,0.01\n", IDS), ABCD),
    "limits with a label": (beneath("id,a,b,c,d\nunit,g,g,g,g\nLOD,0.2,2,0.5,1\n", IDS), ABCD),
    "names with spaces": (beneath("id  a  b  c  dew point\n", IDS, "  "), [*"abc", "dew point"]),
    "two rows of phrases": (
        beneath("    mean  max  days\nid  air   air  of rain\n", IDS, " "),
        None,
    ),
    "replicates": (beneath(",u,u,v,v\n,1,2,1,2\n", IDS), ["u 1", "u 2", "v 1", "v 2"]),
    "one merged cell": (
        beneath("id,a,b,blood,\n,,,iron,zinc\n", IDS),
        ["a", "b", "blood iron", "blood zinc"],
    ),
    "phrases": (
        beneath("# Means\n#      site   site   days\n#      north  south  in all\n", IDS, "  "),
        None,
    ),
}


@pytest.mark.parametrize("source", HEADERS)
def test_a_header_of_several_rows_gives_neither_wrong_names_nor_a_sample(read, source):
    text, names = HEADERS[source]
    table = read(text)
    assert table.names == names
    np.testing.assert_array_equal(table.values, X)


def test_a_row_that_was_taken_for_the_header_can_be_had_as_a_sample(read):
    text = HEADERS["limits with a label"][0]
    assert "(else pass --header 1)" in told(read(text))
    assert len(read(text, header=1).values) == N + 1


def test_a_first_sample_with_another_kind_of_name_is_a_sample(read):
    np.testing.assert_array_equal(read(beneath("id,a,b,c,d\n", ["control", *IDS[1:]])).values, X)


# Samples in columns.

COUNTS = RNG.poisson(RNG.lognormal(3, 1.5, (60, 1)), (60, 6))
SAMPLES, GENES = [f"lane{j}.bam" for j in range(6)], [f"g{i}" for i in range(60)]
AXIS = np.arange(400, 460)
CURVES = np.exp(-(((AXIS[:, None] - [415, 440]) / 8) ** 2)) @ RNG.uniform(1, 3, (2, 6))


@pytest.mark.parametrize(
    ("head", "labels", "values"),
    [
        ("# From a biom file\n#OTU ID,{}\n", GENES, COUNTS),
        ("clade,{}\n", GENES, COUNTS),
        (",{}\n", GENES, np.log1p(COUNTS)),
        ("wl,{}\n", AXIS, CURVES),
        ("X-Axis,{}\nrel. 1/cm" + ",CCD cts" * 6 + "\n", 3.7 * AXIS, CURVES),
    ],
)
def test_samples_in_columns_are_pointed_out_and_the_advice_gives_them(read, head, labels, values):
    rows = ([label, *row] for label, row in zip(labels, values, strict=True))
    text = head.format(",".join(SAMPLES)) + lines(*rows)
    assert "--transpose" in told(read(text))
    np.testing.assert_array_equal(read(text, transpose=True).values, values.T)


@pytest.mark.parametrize("name", ["Length", "bp"])
def test_a_number_that_describes_the_variables_is_no_sample(read, name):
    frame = pd.DataFrame(COUNTS, pd.Index(GENES, name="Geneid"), ["control", *SAMPLES[1:]])
    frame["lane5.bam"] = RNG.poisson(2, 60)  # a sample that failed
    samples = frame.to_numpy().T
    frame.insert(0, name, RNG.integers(200, 9000, 60))
    np.testing.assert_array_equal(read(frame.to_csv(), transpose=True).values, samples)


# Formats.


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("t.dta", b"\x72\x02\x01\0", "not read .Stata"),
        ("t.dat", b"$FL2" + bytes(99), "SPSS, is not read"),
        ("t.rds", gzip.compress(b"X\n\0\0\0\3"), "not read .R data"),
        ("t.mtx.gz", gzip.compress(b"%%MatrixMarket\n2 2 2\n1 1 3\n2 2 5\n"), "Matrix Market"),
        ("t.csv", b"<!DOCTYPE html>\n<title>404</title>", "HTML or XML, is not read"),
        ("t.xls", b"<table><tr><td>1</td></tr></table>", "HTML or XML, is not read"),
        ("t.txt", FRAME.to_json(orient="records").encode(), "JSON, is not read"),
        ("t.csv", FRAME.to_parquet(), "Parquet file; give it the suffix"),
        ("t.csv", gzip.compress(b"a,b\n1,2\n"), "gzip"),
        ("t.csv", b"a,b\n1,2\n3,4\0\n5,6\n", "line 3 holds zero bytes"),
        ("t.spc", X.tobytes() + bytes(8), "binary file"),
        ("t.raw", np.arange(999, dtype="int16").tobytes(), "binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(read, name, contents, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        read(contents, name)
    assert "--encoding" not in str(refusal.value)


def test_a_strict_workbook_is_named(tmp_path):
    save_workbook(tmp_path / "usual.xlsx", [ABCD, *X[:5].tolist()])
    schema = rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
    with (
        zipfile.ZipFile(tmp_path / "usual.xlsx") as usual,
        zipfile.ZipFile(tmp_path / "t.xlsx", "w") as strict,
    ):
        for name in usual.namelist():
            strict.writestr(name, re.sub(schema, rb"purl.oclc.org/ooxml/\1/", usual.read(name)))
    with pytest.raises(ValueError, match="Strict Open XML; save it"):
        read_table(tmp_path / "t.xlsx")


def test_valid_utf8_is_read_as_such_whatever_it_declares(read):
    assert read("# charset=windows-1252\n" + csv(é=X[:, 0])).names == [*ABCD, "é"]


def test_a_date_out_of_range_spoils_nothing(tmp_path):
    xlwt, parquet = map(pytest.importorskip, ("xlwt", "pyarrow.parquet"))
    book, style = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    sheet = book.add_sheet("s")
    for i, row in enumerate([ABCD, *X[:20].tolist()]):
        for j, value in enumerate(row):
            sheet.write(i, j, value)
        sheet.write(i, 4, {0: "when", 3: 20240131}.get(i, 45000 + i), style)
    book.save(tmp_path / "t.xls")
    days = pa.array([3_000_000] * 20, pa.date32())
    parquet.write_table(pa.table([*X[:20].T, days], [*ABCD, "when"]), tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        table = read_table(path)
        np.testing.assert_array_equal(table.values, X[:20])
        assert table.account() == ["set aside as dates: when"]


# The other side.


@pytest.mark.skipif(not REAL.exists(), reason="the real tables are absent")
def test_real_tables_lose_nothing_and_get_no_needless_note(read):
    with np.load(REAL) as file:
        for name in (name for name in file if "__" not in name):
            values = file[name]
            frame = pd.DataFrame(values, columns=file[f"{name}__columns"]).rename(
                index="r{}".format
            )
            table = read(frame.to_csv(index_label="id"))
            np.testing.assert_array_equal(table.values, values, err_msg=name)
            notes = [note for note in table.notes if "as names" not in note]
            # Some sensors of this plant read 0 when they are off, far below all their other values.
            assert [note[:7] for note in notes] == ["read 0 "] * (name == "chemical_yield"), name
