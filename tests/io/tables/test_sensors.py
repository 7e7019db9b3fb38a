import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fullfield.io.tables.sensors import read_sensors, write_table
from fullfield.io.text import decode, read_text
from fullfield.messages import FullfieldError

CLEAN = "name,x,y\n007,0.5,-1.25\nNA,1250.5,2\nSüd 1,,\n"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="sensors.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def assert_clean(table):
    assert table["name"].tolist() == ["007", "NA", "Süd 1"]
    np.testing.assert_array_equal(table[["x", "y"]], [[0.5, -1.25], [1250.5, 2], [np.nan, np.nan]])


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", ["é", "Süd;1\n", "time,T [°C]\n0,1\n", "p – a,m²", "Entrée;Å€;µm", "a+b-,c"])
def test_short_texts_decode_exactly(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_every_line_ending_becomes_a_newline(saved):
    assert read_text(saved("a\r\nb\rc\n")) == "a\nb\nc\n"
    assert read_text(saved("")) == ""


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_names_stay_as_typed_in_every_encoding(saved, encoding):
    table = read_sensors(saved(CLEAN, encoding))
    assert_clean(table)
    assert table.attrs["source"] == "sensors.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n\n,,\n"),
        "sep=,\n" + CLEAN,
        "Positions in x and y\nName,J. Smith\n\n" + CLEAN,
        "# " + CLEAN + "# moved on Monday, twice, by us, all\n",
        CLEAN.replace("y\n", "y\n,mm,mm\n"),
        CLEAN.replace("y\n", "y\n,-,-\n"),
        CLEAN.replace("NA,", "name,x,y\nNA,"),
        'y,NAME,x\n"−1,25",007,"0,5"\n2,NA,"1.250,5"\n,Süd 1\n',
        'name  x    y\n007  .5  -125e-2\nNA  1250.5  +2\n"Süd 1"\n',
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(saved, text):
    assert_clean(read_sensors(saved(text)))


@pytest.mark.parametrize(
    "top", ["Name,X [mm],Noise (Pa),VARIABLE,site\n", "Name,X,Noise,VARIABLE,site\n,mm,[Pa],,\n"]
)
def test_units_leave_the_headings_and_own_columns_are_lower_case(saved, top):
    table = read_sensors(saved(top + "a,1,0.5,p,roof\nb,2,,,12\n"))
    assert table.columns.tolist() == ["name", "X", "noise", "variable", "site"]
    assert table.attrs["units"] == {"X": "mm", "noise": "Pa"}
    assert table["variable"].tolist() == ["p", ""]
    assert table["site"].tolist() == ["roof", "12"]
    np.testing.assert_array_equal(table["noise"], [0.5, np.nan])


def test_missing_names_are_generated_and_differ_from_given_ones(saved):
    assert read_sensors(saved("r,theta\n1,2\n3,4\n"))["name"].tolist() == ["s1", "s2"]
    assert read_sensors(saved("name,x\n,1\ns1,2\n#3,4\n"))["name"].tolist() == ["s2", "s1", "#3"]


def test_a_list_of_names_alone_is_a_table(saved):
    assert read_sensors(saved("name\nmic 1\nmic 2\n"))["name"].tolist() == ["mic 1", "mic 2"]


def test_a_dataframe_is_read_like_a_file_and_left_alone():
    given = pd.DataFrame({"x [m]": [1, 2], "Noise": ["0.5", None]}, pd.Index([7, 8], name="Name"))
    table = read_sensors(given)
    assert table["name"].tolist() == ["7", "8"]
    np.testing.assert_array_equal(table[["x", "noise"]], [[1, 0.5], [2, np.nan]])
    assert given.columns.tolist() == ["x [m]", "Noise"]
    pd.testing.assert_frame_equal(read_sensors(table), table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        ("name,x\n", "lists no sensors"),
        ("0.5,1\n2,3\n", "no header"),
        ("a,0.5,1\nb,2,3\n", "no header"),
        ("name,x,y\na,0,5,1,5\n", "decimal commas"),
        ("name x y\na 1\n", "write NaN"),
        ("name,x,x [m]\na,1,2\n", "more than one column"),
        ("name,x\na,1\nb,about 2\n", "'about 2'"),
        ("name,x\na,TBD\nb,2\n", "'TBD'"),
        ("name\tx\na\t1,234\n", "decimals or thousands"),
        ('name,x\n"a,1\nb,2\n', "never closed"),
        ("name,x\0\na,1\n", "not a text table"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(saved, text, cause):
    with pytest.raises(FullfieldError, match=f"sensors.csv.*{cause}"):
        read_sensors(saved(text))


@pytest.mark.parametrize(("name", "cause"), [("a.xlsx", "Save it again"), ("a.xls", "Save it as .xlsx")])
def test_an_unreadable_workbook_is_refused(saved, name, cause):
    with pytest.raises(FullfieldError, match=cause):
        read_sensors(saved(CLEAN, name=name))


def test_the_sheet_with_a_table_is_found(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the rig"])
    sheet = book.create_sheet("taps")
    for row in [["Rig 3"], [], [None, "name", "x", "y"], [None, "007", 0.5, "-1,25"]]:
        sheet.append(row)
    sheet.append([None, "NA", 1250.5, 2])
    sheet.append([None, "Süd 1"])
    book.save(tmp_path / "book.xlsx")
    assert_clean(read_sensors(tmp_path / "book.xlsx"))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_a_written_table_reads_back_exactly(tmp_path, suffix):
    names = ["=1+1", "'=2", "-x", "@a", "+b", "007", "NA", 'a,"b";c', "#1", "# 2", "1.5", "Süd"]
    x = np.random.default_rng(0).normal(size=len(names)) * 10.0 ** np.arange(-6, 6)
    table = pd.DataFrame({"x": x, "y": x.astype("f4"), "noise": np.nan}, pd.Index(names, name="name"))
    write_table(table, tmp_path / f"out{suffix}")
    back = read_sensors(tmp_path / f"out{suffix}")
    assert back["name"].tolist() == names
    np.testing.assert_array_equal(back[["x", "y", "noise"]], table.to_numpy(float))


def test_written_text_is_never_a_formula(tmp_path):
    table = pd.DataFrame({"=A1": ["=1+1"], "x": [-1.5]})
    write_table(table, tmp_path / "out.csv")
    write_table(table, tmp_path / "out.xlsx")
    assert (tmp_path / "out.csv").read_text() == "'=A1,x\n'=1+1,-1.5\n"
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=A1", "s"), ("=1+1", "s")]


def test_writing_refuses_an_input_and_an_unknown_format(saved):
    path = saved(CLEAN)
    with pytest.raises(FullfieldError, match="overwrite the input"):
        write_table(pd.DataFrame({"x": [1]}), path, inputs=[path])
    with pytest.raises(FullfieldError, match=r"\.csv, \.tsv or \.xlsx"):
        write_table(pd.DataFrame({"x": [1]}), path.with_suffix(".nc"))
    assert_clean(read_sensors(path))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*',;\t\n\n" #[]-.', "name", "x", "noise", "1", "0,5", "1,234", "a"])))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_text("".join(pieces))
    try:
        assert all(read_sensors(path)["name"])
    except FullfieldError as error:
        assert "fuzzed.csv" in str(error)
