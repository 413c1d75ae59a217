"""Draws docs/speed.svg from the tables of docs/performance.md. Run it with any Python after changing those."""

from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
# For each group: the section of its table, the column of its ratios, and a label for each row that is drawn.
GROUPS = {
    "A new shape on each request": (
        "Changing shapes",
        "Over ORT",
        {
            "minilm": "MiniLM",
            "minilm-quantized": "MiniLM, int8",
            "ocr-detector": "OCR detector",
            "ocr-recognizer": "OCR recogniser",
            "piper": "Piper",
        },
    ),
    "Int8, as QDQ and as QOperator": (
        "Int8",
        "Over ORT",
        {
            "resnet50-int8-qdq": "ResNet-50, QDQ",
            "resnet50-int8-qoperator": "ResNet-50, QOperator",
            "mobilenet_v2-int8-qdq": "MobileNetV2, QDQ",
            "mobilenet_v2-int8-qoperator": "MobileNetV2, QOperator",
        },
    ),
    "SmolLM2-135M in 4 bits": ("Generation", "Token over the peer", {"Passed by the caller; ORT": "A token"}),
}
LEFT, FULL, LINE = 190, 420, 20


def ratios_in(section: str, column: str) -> dict[str, float]:
    text = (DOCS / "performance.md").read_text(encoding="utf-8").split(f"\n## {section}\n")[1]
    table = "|" + text.split("\n\n|")[1].split("\n\n")[0]
    header, _, *rows = ([cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return {row[0]: float(row[header.index(column)]) for row in rows}


def label(x: float, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(text)}</text>'


def main() -> None:
    y, shapes = 22, [label(10, 22, "Wall-clock time over ONNX Runtime's; shorter is faster", 'font-size="15"')]
    for title, (section, column, labels) in GROUPS.items():
        y += LINE + 8
        shapes.append(label(10, y, title, 'font-weight="bold"'))
        ratios = ratios_in(section, column)
        for row, name in labels.items():
            y += LINE
            shapes += [
                label(LEFT - 8, y, name, 'text-anchor="end"'),
                f'<rect x="{LEFT}" y="{y - 12}" width="{FULL * ratios[row]:.0f}" height="15" fill="#2b6cb0"/>',
                label(LEFT + FULL * ratios[row] - 5, y, f"{ratios[row]:.2f}", 'text-anchor="end" fill="white"'),
            ]
    shapes.append(f'<path d="M{LEFT + FULL} 56V{y + 8}" stroke="#555" stroke-dasharray="4"/>')
    shapes.append(label(LEFT + FULL, 50, "ONNX Runtime", 'text-anchor="middle"'))
    size = f'width="{LEFT + FULL + 60}" height="{y + LINE}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    (DOCS / "speed.svg").write_text("\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]), "utf-8")


if __name__ == "__main__":
    main()
