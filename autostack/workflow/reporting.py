"""The full report of a stored search."""

from pathlib import Path

from autostack.report.findings import gather
from autostack.report.page import write_report
from autostack.report.probing import probe
from autostack.search.store import SearchFolder
from autostack.search.summary import chosen_trial, summarise
from autostack.workflow.assembly import reopened
from autostack.workflow.guard import PAGES, check_file


def write_full_report(folder: SearchFolder, out: Path, features: list[str]) -> None:
    check_file(out, PAGES, is_ours=lambda path: path.read_bytes()[:15].lower() == b"<!doctype html>" or None)
    with reopened(folder, chosen_trial(folder)) as assembly:
        findings = gather(summarise(folder), assembly.scorer, assembly.member_oof, assembly.oof)
        stack, unseen = assembly.one_fold(assembly.fit())
        findings.importance, findings.regions = probe(stack, unseen, assembly.scorer, assembly.member_oof, features)
    write_report(findings, out)
