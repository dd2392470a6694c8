import numpy as np
import pytest

from foreframe.data.io import tables
from foreframe.utils.errors import UserError
from tests.making import first_clip, source

TABLE = "time,a,b\n0,1.5,10\n1,,20\n2,-3.25,30\n3,4,40\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n") + "\r\n,,\r\n",
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t").replace("\t\t", "\tNA\t"),
        "Measurements of 2024,,\n\n" + TABLE.replace(",", ", "),
        "a,b,day\n1.5,10,01.02.2024\nnan,20,02.02.2024\n-3.25,30,03.02.2024\n4,40,04.02.2024",
        "1.5,10\n,20\n-3.25,3e1\n4,40",
        ",0,1\n" + TABLE.partition("\n")[2],
        "# " + TABLE,
        TABLE.replace("time,a,b", "Time (s),400001,400017"),
        TABLE.replace("time,a", "t,T").replace("2,-3", ",,\n2,-3"),
        "id,a,b\nx,1.5,10\ny,0,0\nx,,20\nx,-3.25,30\nx,4,40\n",
    ],
)
def test_a_table_as_users_save_it_gives_the_same_series(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, newline="")

    clip = first_clip(source(tmp_path / "a.csv"))

    assert clip.frames[0, :, 0, 0].tolist() == [[1.5, 10], [0, 20], [-3.25, 30], [4, 40]]
    assert clip.mask.sum() == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("30", "3O"), "Line 4 .* '3O'"),
        (TABLE + "5,6\n", "Line 6 .* 2 cells"),
        ("a;b\n1,234;1\n5;2\n", "Line 2 .* decimals or thousands"),
        ("a;b\n1,5;1\n5;1.040\n", "Line 3 .* beside decimal commas"),
        ("a,b\n", "no numbers"),
    ],
)
def test_a_doubtful_table_is_refused_at_its_line(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)

    with pytest.raises(UserError, match=cause):
        source(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,1\n,\n3,3\n4,4\n,\n", [1, np.nan, 3, 4]),
        ("a\n1\n\n3\n4\n\n", [1, np.nan, 3, 4]),
        ("a\r\r\n1\r\r\n3\r\r\n4\r\r\n", [1, 3, 4]),
    ],
)
def test_an_empty_row_is_a_step_without_values(tmp_path, text, expected):
    (tmp_path / "a.csv").write_text(text, newline="")

    np.testing.assert_array_equal(tables.read_table(tmp_path / "a.csv", None).values[:, 0], expected)


def test_a_column_is_picked_by_its_exact_name_first(tmp_path):
    (tmp_path / "a.csv").write_text("t,T,p\n0,280,5\n")

    assert tables.read_table(tmp_path / "a.csv", ["P", "T"]).values.tolist() == [[5, 280]]


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(200_000_001)

    with pytest.raises(UserError, match="limit of 200 MB"):
        source(tmp_path / "a.csv")
