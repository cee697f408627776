"""Tables as people save them: the clean file's result, or an error that names the cell."""

import datetime
import gzip
import random
import re

import numpy as np
import polars as pl
import pytest
from gymnasium import spaces

from distrl_torch.datasets import Dataset, load_dataset
from distrl_torch.errors import UsageError
from tests.datasets.helpers import compute_expected_episodes, list_episodes, make_logs

HEADER = "episode,x,action,reward,terminated\n"
PARQUET_COLUMNS = {
    "episode": [1, 1],
    "x": [0.5, 1.5],
    "action": [0, 1],
    "reward": [1, 2],
    "terminated": [0, 1],
}


@pytest.fixture
def load_text(tmp_path):
    def load(text, columns=None):
        (tmp_path / "logs.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_dataset(tmp_path / "logs.csv", columns)

    return load


@pytest.fixture
def load_parquet(tmp_path):
    def load(**columns):
        pl.DataFrame(PARQUET_COLUMNS | columns).write_parquet(tmp_path / "logs.parquet")
        return load_dataset(tmp_path / "logs.parquet")

    return load


def write_random_dialect(logs, generator, directory):
    choose = generator.choice
    separator = choose(",;\t|")
    mark, id_format = "." if separator == "," else choose(".,"), choose(["{}", "{}.0", "run {}"])
    flags = choose([("0", "1"), ("False", "True"), ("FALSE", "TRUE"), ("0.0", "1.0")])
    actions = choose([("0", "1", "2"), ("0.0", "1.0", "2.0"), ("high", "Low", "none")])
    names = ["episode", "x", "flag", "action", "reward", "terminated", "truncated"]
    table = [list(map(choose([str.upper, str.title, " {} ".format]), names))]
    pending = [iter(rows) for rows in logs]
    order = [index for index, rows in enumerate(logs) for _ in rows]
    generator.shuffle(order)
    for index in order:
        (x, flag), action, reward, terminated, truncated = next(pending[index])
        cells = [
            id_format.format(index),
            x,
            flags[flag],
            actions[action],
            reward,
            flags[terminated],
            flags[truncated],
        ]
        table.append([str(cell).replace(".", mark) for cell in cells])
    if choose([False, True]):
        index_name = choose(["", "Unnamed: 0"])
        table = [[str(index) if index else index_name, *row] for index, row in enumerate(table)]
    cell_format, suffix = choose(["{}", '"{}"', " {}"]), choose(["", separator])
    lines = [separator.join(map(cell_format.format, row)) + suffix for row in table]
    for _ in range(generator.randint(0, 4)):
        lines.insert(choose([0, generator.randint(0, len(lines))]), choose(["", "  ", separator * 6]))
    lines = choose([[], [f"sep={separator}"]]) + lines
    ending = choose(["\n", "\r\n", "\r"])
    content = (choose(["", "\ufeff"]) + ending.join(lines) + choose(["", ending])).encode()
    path = directory / choose(["logs.csv", "LOGS.TSV", "logs[1].txt", "logs.csv.gz"])
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def test_random_dialects_match_plain_python(tmp_path):
    for seed in range(100):
        generator = random.Random(seed)
        logs = make_logs(generator)
        dataset = load_dataset(write_random_dialect(logs, generator, tmp_path))
        assert list_episodes(dataset) == compute_expected_episodes(logs), seed
        assert dataset.action_space == spaces.Discrete(3)
        assert dataset.action_names in (None, ("high", "Low", "none"))
        assert [name.lower() for name in dataset.observation_names] == ["x", "flag"]


def test_formats_have_equal_fingerprints(load_text, load_parquet):
    expected = Dataset.from_arrays(np.float32([0.1, 1.5]), [0, 1], [1, 2], [0, 1], [0, 0]).fingerprint
    assert load_text(HEADER + "1,0.1,0,1,0\n1,1.5,1,2,1").fingerprint == expected
    stored = load_parquet(
        x=np.float32([0.1, 1.5]), action=[0.0, 1.0], terminated=[False, True], __index_level_0__=[4, 9]
    )
    assert stored.fingerprint == expected


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,,0,1,0", "row 5, column 'x': the value is missing"),
        ("1,2,NA,1,0", "row 5, column 'action': the value is missing"),
        ("1,2,0,,0", "row 5, column 'reward': the value is missing"),
        ("1,2,0,1", "row 5, column 'terminated': the value is missing"),
        (",2,0,1,0", "row 5, column 'episode': the value is missing"),
        ("1,oops,0,1,0", "row 5, column 'x': 'oops' is not a finite number"),
        ("1,2,left,1,0", "row 5, column 'action': 'left' is not"),
        ("1,2,0,inf,0", "row 5, column 'reward': 'inf' is not"),
        ("1,2,0,1,2", "row 5, column 'terminated': '2' is not true"),
        ('1,"1,234",0,1,0', "row 5, column 'x': '1,234' is ambiguous"),
        ('1,2,0,"1,5",0', "row 5, column 'reward': '1,5' is in a column that mixes"),
        ("1,2,0,1,1", "row 5, column 'terminated': episode '1' is terminated here, but continues in row 6"),
        ("1,2,5,0,1,0", "row 5, column 6: the row has 6 cells"),
        ('1,"2,0,1,0', "row 5, column 2: the quotation mark"),
    ],
)
def test_invalid_cell_is_named(load_text, rows, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_text(f"\n{HEADER}1,1,0,0.5,0\n\n{rows}\n1,3,1,0.5,1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (HEADER + "1,1,0,1,0", "no transition"),
        ("episode,x,dose,reward,terminated\n1,1,0,1,1", "no column 'action'"),
        ("episode,action,reward,terminated\n1,0,1,1", "no column left"),
        ("x," + HEADER + "1,1,1,0,1,1", "two columns named 'x'"),
        ("episode,x,Action,ACTION,reward,terminated\n1,1,0,0,1,1", "several columns"),
        ("episode,,x,action,reward,terminated\n1,7,1,0,1,1", "row 2, column '2': '7' is in a column"),
        ("truncated," + HEADER + "yes,1,1,0,1,0\nno,1,1,0,1,1", "row 2, column 'truncated'"),
        (HEADER + "1,1,up,1,1\n2,1,Up,1,1", "row 3, column 'action': 'Up' differs"),
        (HEADER + "1,?,0,1,1\n2,?,0,1,1\n3,4,0,1,1", "row 4, column 'x': '4' is a number"),
        (HEADER + "1,5%,0,1,1", "row 2, column 'x': '5%' is not a plain number"),
        (HEADER.replace(",", ";") + "1;1.234;0;0,5;1", "row 2, column 'x': '1.234' is ambiguous"),
        (HEADER + "".join(f"{i},note {i},0,1,1\n" for i in range(1001)), "row 1002, column 'x'"),
        ((HEADER + "1,é,0,1,1").encode("cp1252"), "UTF-8"),
        ((HEADER + "1,1,0,1,1").encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_invalid_table_is_rejected(load_text, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_text(text)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"actions": "x"}, "Did you mean 'action'"),
        ({"reward": ["x", "reward"]}, "must be a column name"),
        ({"observation": []}, "must be a column name"),
        ({"observation": ["x", "reward"]}, "more than once"),
        ({"action": "x", "continuous_action": "action"}, "not both"),
        (["x"], "must map roles"),
    ],
)
def test_invalid_columns_are_rejected(load_text, columns, message):
    with pytest.raises(UsageError, match=message):
        load_text(HEADER + "1,1,0,1,1", columns)


@pytest.mark.parametrize(
    ("columns", "space", "actions"),
    [
        ({"action": "Dose mg"}, spaces.Discrete(5, start=-1), [3, -1]),
        ({"continuous_action": "dose_mg"}, spaces.Box(-1, 3, (1,)), [[3], [-1]]),
        ({"action": ["b", "dose_mg"]}, spaces.MultiDiscrete([3, 5], start=[0, -1]), [[2, 3], [0, -1]]),
        ({"action": ["c", "b"]}, spaces.Box(np.float32([0.5, 0]), np.float32([1, 2])), [[0.5, 2], [1, 0]]),
    ],
)
def test_columns_select_actions_and_observations(load_text, tmp_path, columns, space, actions):
    columns = columns | {"observation": ["y", "x"], "terminated": "done"}
    text = "episode,x,y,notes,dose_mg,b,c,reward,done\n1,1,2,,3.0,2,0.5,1,0\n1,3,4,?,-1.0,0,1,1,1"
    dataset = load_text(text, columns)
    assert list_episodes(dataset) == [([[2, 1], [4, 3], [4, 3]], actions, [1, 1], True)]
    assert (dataset.action_space, dataset.observation_names) == (space, ("y", "x"))
    assert (dataset.source, dataset.columns) == (str(tmp_path / "logs.csv"), columns)
    assert dataset.encode_observation({"x": 7, "y": 8}).tolist() == [8, 7]


@pytest.mark.parametrize(("separator", "reward"), [(";", "1"), ("\t", "0,5")])
def test_decimal_comma_before_three_digits_is_resolved_by_the_file(load_text, separator, reward):
    dataset = load_text(HEADER.replace(",", separator) + separator.join(["1", "1,250", "0", reward, "1"]))
    assert dataset.observations.tolist() == [[1.25], [1.25]]


def test_column_names_are_literal(load_text):
    dataset = load_text("self,*,a.b,row_number," + HEADER + "1,2,3,4,1,5,0,1,1")
    assert dataset.observation_names == ("self", "*", "a.b", "row_number", "x")
    assert dataset.observations[0].tolist() == [1, 2, 3, 4, 5]


def test_column_name_that_is_a_pattern_is_rejected(load_text):
    with pytest.raises(UsageError, match=r"'\^y\$'.*rename it"):
        load_text("^y$," + HEADER + "1,1,5,0,1,1")


def test_final_observation_needs_no_action_or_reward(load_text):
    dataset = load_text(HEADER + "1,1,up,5,0\n1,2,,,0")
    assert list_episodes(dataset) == [([[1], [2]], [0], [5], False)]


def test_large_values_and_ids_stay_distinct(load_text):
    dataset = load_text(HEADER + f"{2**60 + 1},1000000001,0,1,1\n{2**60},1000000000,0,1,1")
    assert dataset.observations.ravel().tolist() == [1e9, 1e9, 1e9 + 1, 1e9 + 1]


def test_text_columns_are_categories(load_text):
    dataset = load_text("ward," + HEADER + 'icu,1,0.5,0,1,0\n"general, east",1,1.5,1,1,1')
    assert dataset.observation_space == spaces.Tuple([spaces.Discrete(2), spaces.Box(-np.inf, np.inf, ())])
    assert dataset.observation_categories == {"ward": ("general, east", "icu")}
    assert list_episodes(dataset)[0][0] == [(1, 0.5), (0, 1.5), (0, 1.5)]
    assert dataset.encode_observation({"x": 2.5, "ward": "icu"}) == (1, 2.5)
    with pytest.raises(UsageError, match="Did you mean 'icu'"):
        dataset.encode_observation({"x": 2.5, "ward": "icus"})


def test_parquet_lists_and_categoricals_are_read(load_parquet):
    dataset = load_parquet(x=[[1, 2], [3, 4]], action=pl.Series(["b", "a"], dtype=pl.Categorical))
    assert list_episodes(dataset) == [([[1, 2], [3, 4], [3, 4]], [1, 0], [1, 2], True)]
    assert dataset.observation_names == ("x[0]", "x[1]")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, None], "row 2, column 'x': the value is missing"),
        ([np.nan, 1.0], "row 1, column 'x': the value is missing"),
        ([[1, 2], [3]], "row 2, column 'x': expected 2 entries"),
        ([datetime.date(2020, 1, 1)] * 2, "column 'x': its type Date"),
    ],
)
def test_invalid_parquet_cell_is_named(load_parquet, values, message):
    with pytest.raises(UsageError, match=message):
        load_parquet(x=values)


@pytest.mark.parametrize(
    ("name", "message"),
    [("other.csv", "does not exist"), ("a.xlsx", "nor a table"), ("a.parquet", "Cannot read")],
)
def test_unreadable_path_is_rejected(tmp_path, name, message):
    for existing_name in ("a.xlsx", "a.parquet"):
        (tmp_path / existing_name).write_text(HEADER)
    with pytest.raises(UsageError, match=message):
        load_dataset(tmp_path / name)
