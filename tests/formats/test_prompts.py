import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from octron_engine.formats.prompts import read_prompts
from storage.errors import UserError

HEADER = "frame,label,individual,x0,y0,x1,y1"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "prompts.csv").write_bytes(text.encode(encoding))
    return read_prompts(tmp_path / "prompts.csv")


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n3,fish,NA,1.5,2,30,40\n",
        "\ufeffTank 4;;\r\n\r\nFrame;Label;Individual;X0;Y0;X1;Y1\r\n3;fish;NA;1,5;2;30;40\r\n;;;;;;\r\n",
        "label\tframe\tindividual\tx1\ty1\tx0\ty0\tnote\nfish\t3.0\tNA \t1.5\t2\t30\t40\thello\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (prompt,) = read(tmp_path, text)
    assert (prompt.frame, prompt.key, prompt.prompt.box) == (3, ("fish", "NA"), (1.5, 2, 30, 40))


names = st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=8)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(names, names, st.sampled_from(",;\t"), st.integers(0, 10**6))
def test_names_stay_as_typed(tmp_path, label, individual, separator, frame):
    with (tmp_path / "p.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([HEADER.split(","), [frame, label, individual, 1, 2, 30, 40]])
    (prompt,) = read_prompts(tmp_path / "p.csv")
    assert (prompt.frame, prompt.key) == (frame, (label, individual))


def test_rows_of_one_object_combine_and_several_labels_are_parts(tmp_path):
    rows = ["0,head,a,1,2,30,40,,,", "0,head,a,,,,,5,6,FALSE", "0,mantle,a,,,,,50,60,1"]
    head, mantle = read(tmp_path, "\n".join([f"{HEADER},x,y,positive", *rows]))
    assert (head.prompt.box, head.prompt.points, mantle.prompt.points) == (
        (1, 2, 30, 40),
        ((5, 6, False),),
        ((50, 60, True),),
    )
    assert head.label.role == mantle.label.role == "part"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,fish,a,1,2,thirty,40", "line 2: x1 should be a number"),
        ('0,fish,a,1,2,"1,030",40', "thousands or decimals"),
        ("0.5,fish,a,1,2,30,40", "whole number"),
        ("0,fish,a,1,5,2,30,40", "8 cells"),
        ("0,fish,a,1,2,30,40\n0,fish,a,5,6,70,80", "line 3: a already has a box"),
        ("0,fish,,1,2,30,40", "individual is empty"),
        ("0,fish,a,1,2,30,40\n0,Fish,b,5,6,70,80", "nearly the same"),
        ("0,cleaner,1,1,2,30,40\n0,client,1,500,6,570,80", "boxes far apart"),
        ("", "no prompts"),
    ],
)
def test_mistakes_are_named(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, f"{HEADER}\n{rows}\n")
