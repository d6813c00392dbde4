"""The winners of kept searches as ONNX files and in Python: agreement, time and size. See docs/benchmarks.md.

Usage: python serving.py SUITE KEPT
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark import HERE, held_out_loss, winner_of

from autostack.data.reading import as_table
from autostack.export.onnx.file import onnx_bytes, session

FIRST_ANSWER = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
session.run(None, {each.name: numpy.array([""] if "string" in each.type else [0.0]) for each in session.get_inputs()})
"""


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def onnx_inputs(schema, file):
    table = as_table(file)
    return {
        column.name: table.frame[column.name].fillna("").to_numpy(object)
        if column.kind in ("category", "text")
        else column.format.read(table.frame[column.name], table)[0].astype(float)
        for column in schema.required
    }


def measure(stack, test_file, table, folder):
    (file := folder / "model.onnx").write_bytes(onnx_bytes(stack))
    run, inputs, rows = session(str(file)).run, onnx_inputs(stack.schema, test_file), pd.read_csv(test_file)
    classifies, expected = stack.task.classifies, stack.outputs(test_file)
    pd.DataFrame(expected, columns=stack.task.column_names()).to_csv(folder / "predictions.csv", index=False)
    start = time.perf_counter()
    (given,) = run(["probabilities" if classifies else "prediction"], inputs)
    batch = (time.perf_counter() - start) / len(rows)
    singles = [{name: cells[[row]] for name, cells in inputs.items()} for row in range(50)]
    return {
        "loss": held_out_loss(folder / "predictions.csv", test_file, table),
        "gap": np.abs(given.reshape(expected.shape) - expected).max()
        / (1 if classifies else rows[table["target"]].std()),
        "onnx_row_ms": 1e3 * statistics.median(seconds(run, None, each) for each in singles),
        "onnx_batch_us": 1e6 * batch,
        "first_answer_s": seconds(subprocess.check_call, [sys.executable, "-c", FIRST_ANSWER, file]),
        "onnx_mb": file.stat().st_size / 1e6,
        "python_row_ms": 1e3 * statistics.median(seconds(stack.predict, rows.iloc[[row]]) for row in range(30)),
        "python_batch_us": 1e6 * seconds(stack.predict, rows[:1_000]) / len(rows[:1_000]),
    }


def main(suite, kept):
    records = []
    for name, table in json.loads((suite / "suite.json").read_text()).items():
        for compact in (False, True) if (kept / name).exists() else ():
            with tempfile.TemporaryDirectory() as folder:
                figures = measure(winner_of(kept / name, compact).stack, suite / name / "test.csv", table, Path(folder))
            records.append({"table": name, "compact": compact, **figures})
            print(json.dumps(records[-1]), file=sys.stderr, flush=True)
    results = pd.DataFrame(records)
    results.to_json(HERE / "results" / "serving.jsonl", orient="records", lines=True)
    losses = results.pivot(index="table", columns="compact", values="loss")
    print(results.drop(columns=["table", "loss"]).groupby("compact").agg(["median", "max"]).T.to_string())
    print("Compact over full:", (losses[True] / losses[False]).round(4).to_dict())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
