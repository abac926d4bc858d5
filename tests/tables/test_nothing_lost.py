"""Real values and rows stay; what is not data goes; and what is in doubt is named."""

import datetime

import numpy as np
import pandas as pd
import pytest

import priorly as pr

seeds = pytest.mark.parametrize("seed", range(3))


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def with_value(rng, value, mean=20, sd=3, rows=slice(10, None, 9)):
    values = np.round(rng.normal(mean, sd, 80), 1)
    values[rows] = value
    return values


@seeds
def test_a_plan_priced_99_wins_its_test(saved, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.choice([0, 9, 19], 200, p=[0.8, 0.1, 0.1]), rng.choice([0, 5, 99], 200, p=[0.75, 0.08, 0.17])
    result = pr.estimate(saved(csv(g=np.repeat(["A", "B"], 200), revenue=[*a, *b])), "revenue", by="g")
    assert result["n"].tolist() == [200, 200]
    assert result["prob_best"][1] > 0.95


@seeds
@pytest.mark.parametrize("value", [99, 99.9, 999, 9999, 65535, -200, -850, -999.25])
def test_a_recurring_number_in_one_column_is_kept_and_noted(read, seed, value):
    values = with_value(np.random.default_rng(seed), value)
    assert read(csv(x=values))["x"][1] == values.tolist()
    assert f"give --missing {value}." in read.notes


@pytest.mark.parametrize(
    "values",
    [
        [0, 0, 9, 99, -99, 0, 99, 0],
        [0, 499, 999, -999, 1999, 0],
        [-61, -75, -99, -82, -99, -55],
        [-3, 2, -9.9, 1, 0, -2],
    ],
    ids=["refund", "large refund", "signal strength", "frost"],
)
def test_negative_nines_that_are_not_far_out_are_kept(read, values):
    assert read(csv(x=values))["x"][1] == values


@seeds
@pytest.mark.parametrize("value", [99, 999, 0, -850])
def test_a_possible_value_in_two_columns_is_kept(read, seed, value):
    rng = np.random.default_rng(seed)
    found = read(csv(a=with_value(rng, value), b=with_value(rng, value)))
    assert None not in found["a"][1] + found["b"][1]


@seeds
@pytest.mark.parametrize("code", [-200, -273.15, 9999, -32768])
def test_an_impossible_value_in_several_columns_is_missing_in_each(read, seed, code):
    rng = np.random.default_rng(seed)
    columns = {name: with_value(rng, code, rows=slice(start, None, 11)) for start, name in enumerate("abc")}
    columns["wide"] = with_value(rng, code, mean=900, sd=250)
    for value in ("a", "wide"):  # the evidence lies in columns that were not asked for
        assert read(csv(**columns), value=value)[value][1] == [
            None if x == code else x for x in columns[value]
        ]


def test_one_column_that_rules_a_round_code_out_convicts_it_in_another(read):
    rng = np.random.default_rng(0)
    found = read(csv(co=with_value(rng, -200, mean=3, sd=0.5), nox=with_value(rng, -200, mean=500, sd=150)))
    assert [values.count(None) for _, values in found.values()] == [8, 8]


@seeds
def test_a_spike_does_not_hide_a_code(read, seed):
    values = with_value(np.random.default_rng(seed), -99.9)
    values[3] = 5000
    assert read(csv(x=values))["x"][1].count(None) == 8


@seeds
@pytest.mark.parametrize(
    ("label", "statistic"), [("Total", np.sum), ("Mean", np.mean), ("Median", np.median), ("Summe", np.sum)]
)
def test_a_row_is_a_summary_only_if_its_numbers_are(saved, seed, label, statistic):
    rng = np.random.default_rng(seed)
    table = np.column_stack([rng.integers(100, 4000, 5), rng.integers(5000, 9000, 5)])
    rows = "name,ok,n\n" + "".join(f"{name},{ok},{n}\n" for name, (ok, n) in zip("abcde", table, strict=True))
    ok, n = statistic(table, axis=0)
    for last, kept in ((f"{ok:.0f},{n:.0f}", []), (f"{ok + 7:.0f},{n:.0f}", [label])):
        result = pr.estimate(saved(f"{rows}{label},{last}\n"), "ok", trials="n", by="name")
        assert result["group"].tolist() == [*kept, *"abcde"]


@pytest.mark.parametrize("content", ["g,x\nA,yes\nB,no\nMean,yes\n", "x\ngood\nbad\naverage\n"])
def test_a_row_without_numbers_sums_up_nothing(saved, content):
    assert pr.estimate(saved(content), "x")["n"].sum() == 3


def test_rows_that_are_commented_out_are_counted(read):
    assert read("g,x\na,1\n# b,2\n# a remark\nc,3\n")["x"][1] == [1, 3]
    assert "starting with #: 1 of the rows" in read.notes


def test_a_total_may_be_styled_and_hold_a_pooled_rate(read):
    content = "shop;sold;rate\na;1.200,50;10%\nb;2.000,25;30%\nc;10,00;20%\nTotal;3.210,75;22,5%\n"
    assert list(read(content, by="shop", value="sold")) == ["a", "b", "c"]


@pytest.mark.parametrize("above", ["", 'Trial "7"\n\n', '"Two\nlines"\n', '# a 5" pipe\n'])
@pytest.mark.parametrize("breaks", [1, 3])
def test_line_breaks_in_the_header_cost_no_rows(read, above, breaks):
    name = "Spend" + "\n(EUR)" * breaks
    content = f'{above}arm,"Converted\n(yes/no)","{name}"\n' + "".join(f"A,1,{row}.5\n" for row in range(6))
    assert read(content, value=name)[" ".join(name.split())][1] == [row + 0.5 for row in range(6)]
    with pytest.raises(pr.InputError, match=f"row {content.count(chr(10)) + 1}, "):
        read(content + "A,1,7 or so\n", value=name)


@pytest.mark.parametrize(
    ("pattern", "start", "step"),
    [
        ("%Y-%W", "2023-01-02", "7D"),
        ("%Y %U", "2023-01-01", "7D"),
        ("%G-W%V", "2020-06-01", "7D"),
        ("%y%W", "1956-01-02", "7D"),
        ("%F %T", "2024-01-01 10:00:07", "5h"),
        ("%D %R", "2024-01-01 10:00", "5h"),
        ("%e %b %Y", "2024-01-01", "1D"),
        ("%Y-%m-%d %H:%M %p", "2024-01-01 00:30", "5h"),
        ("%d/%m/%y", "1950-01-01", "90D"),
        ("%d/%m/%y", "1921-01-01", "400D"),
        ("%d/%m/%y", "2020-01-01", "200D"),
    ],
)
def test_a_pattern_gives_back_the_times_that_it_wrote(read, pattern, start, step):
    times = pd.date_range(start, periods=70, freq=step)
    for written in {pattern, pattern.replace("%H:%M %p", "%I:%M %p")}:
        read(
            csv(when=[time.to_pydatetime().strftime(written) for time in times], x=range(70)),
            time="when",
            time_format=pattern,
        )
        np.testing.assert_array_equal(read.series[0].axis.times, times.to_numpy())


def test_a_week_that_the_year_lacks_is_named(read):
    with pytest.raises(pr.InputError, match=r"'2020-53' does not match .* ISO weeks"):
        read("w,x\n2020-52,1\n2020-53,2\n2021-01,3\n", time="w", time_format="%Y-%W")


def test_a_pattern_may_hold_only_a_clock(read):
    found = read("at,x\n11:30 AM,1\n12:30 PM,2\n01:30 PM,3\n", time="at", time_format="%H:%M %p")
    assert found["x"] == (["11:30:00", "12:30:00", "13:30:00"], [1, 2, 3])


@seeds
@pytest.mark.parametrize("stray", ["0001-01-01 00:00:00", "1970-01-01 00:00:03", "9999-12-31 00:00:00"])
def test_a_time_decades_away_is_named(read, seed, stray):
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=60, freq=["s", "h", "D"][seed]).strftime("%F %T").tolist()
    times[row := rng.integers(60)] = stray
    with pytest.raises(pr.InputError, match=f"row {row + 2}, column 't': '{stray}' is far from the other"):
        read(csv(t=times, x=rng.random(60)))


def test_an_unset_epoch_is_named_but_a_series_of_another_era_is_read(read):
    with pytest.raises(pr.InputError, match="row 2, column 'ts': '0' is far"):
        read(csv(ts=[0, *range(1_700_000_000, 1_700_000_020)], x=range(21)))
    days = [
        datetime.date(year, 1, day) for year, count in ((1900, 3), (2024, 30)) for day in range(1, count + 1)
    ]
    assert list(read(csv(date=days, k=["old"] * 3 + ["new"] * 30, x=range(33)), by="k")) == ["new", "old"]


@seeds
@pytest.mark.parametrize("overlap", [30, 4])
def test_rows_that_a_column_tells_apart_are_not_blended(read, seed, overlap):
    days = pd.date_range("2024-01-01", periods=30).astype(str)
    rows = [(day, "NSW", zone) for zone, count in (("coast", 30), ("city", overlap)) for day in days[:count]]
    frame = pd.DataFrame([*rows, *((day, "WA", "all") for day in days)], columns=["day", "state", "zone"])
    frame = frame.assign(x=np.random.default_rng(seed).random(len(frame))).sample(frac=1, random_state=seed)
    assert list(read(frame, by="state", value="x")) == ["NSW/city", "NSW/coast", "WA/all"]
    assert "'zone'" in read.notes
    assert list(read(frame, by=["state", "none"], value="x")) == ["NSW", "WA"]


def test_customers_are_named_but_are_not_series(read):
    rng = np.random.default_rng(0)
    days = np.repeat(pd.date_range("2024-01-01", periods=30), 3)
    frame = pd.DataFrame({"day": days, "shop": "a", "who": [f"p{n}" for n in range(90)], "x": rng.random(90)})
    assert list(read(frame, by="shop", value="x")) == ["a"]
    assert "differ in 'who'" in read.notes


@pytest.mark.parametrize("name", ["response time", "time to failure"])
def test_a_duration_is_not_the_time_of_its_row(read, name):
    values = [340, 120, 560, 90, 410, 230, 780, 150]
    assert read(csv(**{name: values, "x": range(3, 11)}))[name][1] == values


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("Wert\n20,5\n21,25\n19,75\n", {}),
        ("Halle 3, Nord\nWert\n20,5\n21,25\n19,75\n", {}),
        ("20,5\n21,25\n19,75\n", {"decimal": ","}),
        ("Wert, roh\n20,5\n21,25\n19,75\n", {"decimal": ","}),
        ("Wert, roh\n20,5\n21,25\n19,75\n", {"separator": "none"}),
        ("Wert\n\uff12\uff10\uff0e\uff15\n21.25\n\uff11\uff19.\uff17\uff15\n", {}),
        ("t:Wert\n1:20.5\n2:21.25\n3:19.75\n", {"separator": ":"}),
    ],
)
def test_lone_commas_other_digits_and_other_separators(read, content, options):
    assert [values for _, values in read(content, **options).values()] == [[20.5, 21.25, 19.75]]


def test_headless_commas_are_asked_about_unless_the_cells_settle_them(read):
    with pytest.raises(pr.InputError, match="'20,5' could be one number or two"):
        read("20,5\n21,25\n19,75\n")
    assert list(read("20,5\n21,25\n19,75\n", separator=",")) == ["column1", "column2"]
    assert read("20,5\n21,05\n19,75\n")["column1"][1] == [20.5, 21.05, 19.75]
    assert read("1,5\n2,25\n3,75\n")["column2"][1] == [5, 25, 75]


@pytest.mark.parametrize("row", [1, 350])
def test_percentages_among_shares_are_named(read, row):
    for usual, odd in (("12.5%", "0.125"), ("0.125", "12.5%")):
        with pytest.raises(pr.InputError, match="mixes percentages"):
            read(csv(x=[odd if place == row else usual for place in range(400)]))
    assert read(csv(x=["12.5%", "0", "13.1"]))["x"][1] == [12.5, 0, 13.1]
