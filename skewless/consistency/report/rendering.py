"""HTML pages in one look, which load nothing and run no script but their own."""

import base64
import hashlib
from collections.abc import Callable, Mapping

import jinja2


def rendered(
    package: str,
    template: str,
    values: Mapping[str, object],
    *,
    script: str,
    sheet: str | None = None,
    filters: Mapping[str, Callable[..., str]] | None = None,
) -> str:
    """`template`, `script` and `sheet` are files of `package`. The sheet adds to the shared one."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name, ".") for name in (package, __package__)])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(filters or {}, number="{:,}".format)
    code, *styles = (loader.get_source(environment, name)[0] for name in (script, "page.css", sheet) if name)
    script_hash = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return environment.get_template(template).render(
        values, style="".join(styles), script=code, script_hash=script_hash
    )
