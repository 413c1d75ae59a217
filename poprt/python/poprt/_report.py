"""How a model would fit and run on the simulated IPU."""

from collections.abc import Sequence
from typing import Any

from poprt import _core
from poprt._types import Model, is_archive, path_or_bytes
from poprt.compiler import CompilerOptions, Executable


class Report(dict[str, Any]):
    """The JSON of `poprt report`, as a dict. `print` shows its text, and a notebook its page, which is also `html`."""

    def __init__(self, text: str, json_text: str, html: str) -> None:
        import json  # Not every program needs it.

        super().__init__(json.loads(json_text))
        self.text = text
        self.html = html

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        import html

        # A frame keeps the page's styles and script apart from the notebook's.
        frame = 'sandbox="allow-scripts" width="100%" height="900" style="border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


def report(model: "Model | Executable", outputs: Sequence[str] | None = None, **options: Any) -> Report:
    """Plans an ONNX model onto the tiles, or reads the plan of an archive. All times in it are simulated.

    The keywords are the fields of CompilerOptions, such as `batch_size=8` and `precision="fp16"`.
    """
    source = model if isinstance(model, Executable) else path_or_bytes(model)
    if not isinstance(source, Executable) and not is_archive(source):
        return Report(*_core.report_on_model(source, list(outputs or []), CompilerOptions(**options)))
    if options or outputs:
        raise ValueError("an archive is compiled already, and takes no options")
    return Report(*_core.report_on_executable(source if isinstance(source, Executable) else Executable(source)))
