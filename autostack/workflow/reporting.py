"""The full report of a stored search."""

from pathlib import Path
from typing import Any

from autostack.report.findings import Findings, gather
from autostack.report.probing import probe
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, summarise
from autostack.workflow.assembly import Assembly, reopened
from autostack.workflow.guard import check_page


def findings_of(summary: dict[str, Any], assembly: Assembly, features: list[str] | None) -> Findings:
    """With `features`, even none, it includes what takes new predictions."""
    problem = assembly.project.problem
    found = gather(summary, problem, assembly.scorer, assembly.member_oof, assembly.oof, assembly.importance)
    if features is not None:
        found.effects, found.regions = probe(assembly.fit(), problem.dataset, assembly.importance, features)
    return found


def write_full_report(folder: SearchFolder, out: Path, features: list[str]) -> None:
    from autostack.report.page import write_report

    check_page(out)
    with reopened(folder, chosen_trial(folder)) as assembly:
        findings = findings_of(summarise(folder), assembly, features)
    write_report(findings, out)
