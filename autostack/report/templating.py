"""The pages' templates. Every value is escaped."""

from pathlib import Path
from typing import Any

import jinja2

from autostack.files import replacing
from autostack.report import wording

TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("autostack.report"), autoescape=True)
TEMPLATES.filters |= {"number": wording.number, "rounded": wording.rounded}


def write_page(template: str, path: Path, **values: Any) -> None:
    page = TEMPLATES.get_template(template).render(values)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
