"""Kill searches at 30 random moments, and check that nothing is lost. Then time Ctrl-C at 10 more."""

import json
import random
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
from benchmark import AUTOSTACK
from synthetic import mixed_table

TRIALS = 30


def start(folder, table):
    command = [*AUTOSTACK, "search", str(table), "--target", "label", "--trials", str(TRIALS)]
    return psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def outcome(folder):
    shown = json.loads(subprocess.check_output([*AUTOSTACK, "show", "--json"], cwd=folder))
    with closing(sqlite3.connect(folder / "mlruns" / "mlflow.db")) as database:
        states = database.execute("SELECT status, count(*) FROM runs GROUP BY status").fetchall()
    return [(trial["models"], trial["score"]) for trial in shown["trials"]], shown["best"]["number"], states


def fits(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("mlruns/cache/*/[0-9]*.zip")}


def survivors(processes):
    return [process for process in psutil.wait_procs(processes, 2)[1] if process.status() != psutil.STATUS_ZOMBIE]


def seconds_to_stop(folder, table, moment):
    folder.mkdir()
    search = start(folder, table)
    time.sleep(moment)
    sent = time.monotonic()
    search.send_signal(signal.SIGINT)
    return search.wait(), time.monotonic() - sent


def main(root):
    mixed_table(500, 10).to_csv(table := root / "table.csv", index=False)
    (whole := root / "unbroken").mkdir()
    start(whole, table).wait()
    expected, moments = outcome(whole), random.Random(0)
    kills = searches = different = repeated = orphans = 0
    while kills < 30:
        (folder := root / str(searches)).mkdir()
        searches, seen = searches + 1, {}
        while True:
            search = start(folder, table)
            try:
                search.wait(moments.uniform(0.1, 4.5) if kills < 30 else None)
                break
            except psutil.TimeoutExpired:
                children = search.children(recursive=True)
                search.kill()
                search.wait()
                kills += 1
                time.sleep(0.1)
                orphans += len(survivors(children))
                seen = fits(folder) | seen
        repeated += len(seen.items() - fits(folder).items())
        different += outcome(folder) != expected
    print(f"{kills} kills in {searches} searches. Searches whose trials, winner or MLflow runs differ: {different}.")
    print(f"Fits repeated: {repeated}. Processes that outlived their parent: {orphans}. Runs: {expected[2]}.")
    stops = (seconds_to_stop(root / f"stop{number}", table, moments.uniform(0.3, 7)) for number in range(10))
    statuses, waits = zip(*stops, strict=True)
    print(f"Ctrl-C: exit statuses {sorted(set(statuses))}, after at most {max(waits):.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
