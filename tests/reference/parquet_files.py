"""Writes the Parquet files that tests/data/parquet_test.cpp reads into the folder parquet/. Needs pyarrow."""

import datetime
import decimal
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).with_name("parquet")


def write(name, columns, **options):
    pq.write_table(pa.table(columns), FOLDER / f"{name}.parquet", **options)


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(**arguments):
    return say("assistant", None, tool_calls=[{"function": {"name": "f", "arguments": arguments}}])


def write_conversations():
    # As a column, each message has tool_calls, and each call both arguments.
    messages = [
        [say("user", "café"), say("assistant", "a\nb")],
        [say("user", "q"), call(z=1)],
        [say("user", "r"), call(a="x")],
    ]
    picture = [{"bytes": b"\xff\xd8", "path": None}] * 3
    write("chat", {"picture": picture, "messages": messages}, row_group_size=2, compression="zstd")

    texts = pa.array([[json.dumps(message) for message in row] for row in messages])
    write("chat-json", {"messages": texts.cast(pa.list_(pa.json_()))})

    roles = ["assistant", "assistant", "bot"]
    write("wrong-role", {"messages": [[say("user", "q"), say(role, "a")] for role in roles]}, row_group_size=1)

    answers = {name: [[say("user", "q"), say("assistant", name)]] for name in ("chosen", "rejected")}
    write("pairs", {"prompt": ["q"], **answers, "score": [1.5]}, compression="gzip")


def write_table():
    write(
        "table",
        {
            "small": pa.array([1, -2, None, 1], pa.int8()),
            "real": pa.array([0.1, 1.234, float("nan"), 1e-7], pa.float32()),
            "price": [decimal.Decimal(text) for text in ("1.50", "2.25", "0.00", "9.99")],
            "flag": [True, False, True, False],
            "town": pa.array(['a,\n"b"', "c", 'a,\n"b"', "c"]).dictionary_encode(),
            "day": [datetime.date(2024, month, 28) for month in (1, 2, 5, 3)],
            "time": [datetime.datetime(2024, 1, 31, hour, 30, tzinfo=datetime.UTC) for hour in (9, 3, 23, 4)],
            "vector": [[1.0], [2.0], [], None],
            "y": ["no", "yes", "no", "yes"],
            "__index_level_0__": [7, 3, 7, 3],
        },
        row_group_size=3,
    )


FOLDER.mkdir(exist_ok=True)
write_conversations()
write_table()
write("text", {"id": [1, 2, 3, 4], "Text": pa.array(["one", None, "", "twö"], pa.large_string())}, compression="lz4")
write("bomb", {"text": pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 100_000])}, compression="zstd")
