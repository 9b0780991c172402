"""An expression means what its author meant, or is refused with a remedy that works."""

import re
import shlex
from datetime import date, datetime

import polars as pl
import pytest

import slatecast as sc
from slatecast.data.columns.table import Table
from slatecast.data.fields import Kind
from slatecast.data.readers.formats import open_sources

ROWS = pl.DataFrame(
    {
        "day": [date(2024, 3, 2), date(2024, 3, 9), date(2024, 3, 10)],
        "start": [datetime(2024, 3, 2, 9), datetime(2024, 3, 8, 23), datetime(2024, 3, 10)],
        "us": ["3/2/2024", "3/9/2024", "3/10/2024"],
        "de": ["02.04.2024", "09.03.2024", "10.03.2024"],
        "zoned": ["2024-03-09T01:00+05:30", "2024-03-09T00:00:00Z", "2024-03-08 23:00:00-02"],
        "epoch": [1_709_337_600, 1_709_942_400, 1_710_028_800],
        "period": ["2023-12", "2024-03", "2024-11"],
        "clock": ["09:00", "9:30", "10:00"],
        "seen": ["2024-03-02", "NULL", "NaT"],
        "known": ["TRUE", "FALSE", "maybe"],
        "month": ["March", "April", "May"],
        "version": ["1.9.0", "1.10.0", "1.11.0"],
        "flag": [True, False, True],
        "word": ["TRUE", "FALSE", "FALSE"],
        "letter": ["t", "f", "t"],
        "digits": ["2", "9", "10"],
        "rev": [0.0, 3.0, 6.0],
        "click": [0, 0, 2],
        "group": ["ann", "bo", "it's"],
    }
)


@pytest.fixture(params=["frame", "csv"])
def values(request, tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    table = Table(open_sources(ROWS if request.param == "frame" else tmp_path / "rows.csv", "rows"))

    def values(text, kind=Kind.REWARD):
        return next(table.chunks([table.field(text, kind, "--reward")])).to_series().to_list()

    return values


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("day >= '2024-03-09T00:00:00+00:00'", [0, 1, 1]),
        ("'2024-03-09T05:00+05:30' > start", [1, 1, 0]),
        ("day >= '2024/3/9'", [0, 1, 1]),
        ("day between date '2024-03-03' and '2024-03-09'", [0, 1, 0]),
        ("day in ('2024-03-02', '2024-03-10')", [1, 0, 1]),
        ("zoned >= '2024-03-09'", [0, 1, 1]),
        ("start >= day", [1, 0, 1]),
        ("cast(start as date) = day", [1, 0, 1]),
        ("start + interval '2 hours' > '2024-03-09'", [0, 1, 1]),
        ("start::timestamp - day::timestamp > 3600", [1, 0, 0]),
        ("extract(day from day) >= 9", [0, 1, 1]),
        ("substr(zoned, 1, 10) < '2024-03-09'", [0, 0, 1]),
        ("strptime(us, '%m/%d/%Y') >= '2024-03-09'", [0, 1, 1]),
        ("flag = 'TRUE'", [1, 0, 1]),
        ("flag in ('t')", [1, 0, 1]),
        ("word = 'TRUE'", [1, 0, 0]),
        ("word <> 'TRUE'", [0, 1, 1]),
        ("word = true or flag is false", [1, 1, 0]),
        ("word = flag", [1, 1, 0]),
        ("letter = 't'", [1, 0, 1]),
        ("letter and not word", [0, 0, 1]),
        ("letter * 2", [2, 0, 2]),
        ("digits >= '9'", [0, 1, 1]),
        ("digits >= 9 and digits like '1%'", [0, 0, 1]),
        ("rev = '3'", [0, 1, 0]),
        ("group >= 'b'", [0, 1, 1]),
        ("group in ('bo', 'it''s') and group !~ '^b'", [0, 0, 1]),
        ("cast(version as text) >= '1.5'", [1, 0, 0]),
        ("coalesce(rev / click, 0)", [0, 0, 3]),
        ("coalesce(ln(rev - 4), 7) > 1", [1, 1, 0]),
        ("case group when 'bo' then 1.5 when 'ann' then -1 else click end", [-1, 1.5, 2]),
        ("case when click then rev else 1.0 / 4 end", [0.25, 0.25, 6]),
        ("if(flag, round(rev / 7, 1), 5 // 2)", [0, 2, 0.9]),
        ("greatest(digits, 5) + position('o' in group)", [5, 11, 10]),
        ("-(click) AS loss", [0, 0, -2]),
        ('"rev"', [0, 3, 6]),
        ("click in (2, 2.5, null)", [0, 0, 1]),
        ("month(day) + day(start)", [5, 11, 13]),
        ("true", [1, 1, 1]),
        ("period >= '2024-03'", [0, 1, 1]),
        ("us <> '3/9/2024'", [1, 0, 1]),
        ("date(start) = '2024-03-08'", [0, 1, 0]),
        ("coalesce(seen < '2024-03-09', false)", [1, 0, 0]),
        ("known in ('TRUE', 'true')", [1, 0, 0]),
        ("cast(known as text) = 'true'", [0, 0, 0]),
        ("click = 0 /* none */ or rev > 5", [1, 1, 1]),
    ],
)
def test_meaning(values, text, expected):
    assert values(text) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("us >= '3/9/2024'", "us and '3/9/2024' would be ordered as text"),
        ("de between '05.03.2024' and '09.03.2024'", "de and '05.03.2024'"),
        ("day >= '3/9/2024'", "day.*'3/9/2024'"),
        ("day >= 20240305", "20240305.* no date|not a number"),
        ("day >= '20240305'", "20240305.* no date|not a number"),
        ("day >= 2024-03-05", "2024-03-05 is arithmetic"),
        ("click >= (2024-03-05)", "2024-03-05 is arithmetic"),
        ("click < 3/5/2024", "3/5/2024 is arithmetic"),
        ("us >= '2024-03-09'", "not a date"),
        ("us >= de", "not a date"),
        ("lower(us) >= '3/9/2024'", "ordered as text"),
        ("month >= 'April'", "ordered as text"),
        ("version >= '1.10.0'", "ordered as text"),
        ("flag = 'clicked'", "flag is used with 'clicked'"),
        ("day <> '3/9/2024'", "'3/9/2024'"),
        ("us <> '03/09/2024'", "another form than '03/09/2024'"),
        ("de in ('9.3.2024', '10.03.2024')", "another form than '9.3.2024'"),
        ("day <= '2024-03'", "'2024-03'"),
        ("clock >= '09:15'", "another form than '09:15'"),
        ("known <> 'False'", "another form than 'False'"),
        ("epoch >= 20240305", "another form than '20240305'"),
        ("rev - sum(rev)", "looks across rows"),
        ("(" * 400 + "rev" + ")" * 400, "too many brackets"),
        ("click rate", "no column 'click rate'"),
    ],
    ids=lambda text: text[:40],
)
def test_refusal(values, text, said):
    with pytest.raises(sc.InputError, match=said):
        values(text)


@pytest.mark.parametrize(
    ("column", "day", "expected"), [("us", "3/9/2024", [0, 1, 1]), ("de", "10.03.2024", [1, 0, 1])]
)
def test_the_remedy_for_a_date_works(values, column, day, expected):
    with pytest.raises(sc.InputError) as error:
        values(f"{column} >= '{day}'")
    remedy = re.search(r"strptime\(.*?\)", str(error.value))[0]
    assert values(f"{remedy} >= '2024-03-{day[2] if column == 'us' else 10:0>2}'") == expected


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("rev/click", Kind.REWARD, [0, 0, 3]),
        ("nullif(group, 'bo') = 'ann'", Kind.REWARD, [1, 0, 0]),
        ("rev + 44", Kind.PROPENSITY, [0.44, 0.47, 0.5]),
        ("click - 2", Kind.PROBABILITY, [0.135335, 0.135335, 1]),
    ],
)
def test_a_quoted_expression_works(values, text, kind, expected):
    with pytest.raises(sc.InputError) as error:
        values(text, kind)
    (remedy,) = shlex.split(re.search(r"the expression (.*)\.$", str(error.value))[1])
    assert values(remedy, kind) == pytest.approx(expected, abs=1e-6)


def test_a_sum_of_the_greatest_length(values):
    assert values("rev" + "+rev-click" * 199) == [0, 600, 1200 - 398]
