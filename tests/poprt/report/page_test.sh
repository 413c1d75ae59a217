#!/usr/bin/env bash
# Opens a report in headless Chromium, and checks what it draws and that its table sorts.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
./bazelw build --noshow_progress --show_result=0 //:bin/poprt

# A node's name becomes markup of the same length, which must stay text.
LC_ALL=C sed 's|/0/0.0/Conv|</script><u|g' examples/digits/model.onnx >"$work/model.onnx"
bazel-bin/bin/poprt compile "$work/model.onnx" -o "$work/model.popef" --batch_size 64
bazel-bin/bin/poprt report "$work/model.popef" --html "$work/report.html" >/dev/null

cat >>"$work/report.html" <<'END'
<script>
const count = (selector) => document.querySelectorAll(selector).length;
const column = (index) => [...byId("steps").rows].map((row) => row.cells[index].textContent);
const cyclesAfterClick = () => {
  document.querySelector("#by-cycles button").click();
  return column(6).map((text) => Number(text.replaceAll(",", ""))).join();
};
const ascending = report.steps.map((step) => step.cycles).sort((a, b) => a - b);
const checks = {
  heatMap: count("#heat rect") === 1472,
  liveMemory: count("#live rect") === 4 * report.steps.length,
  timeline: count("#timeline rect") === 3 * report.steps.length,
  visible: ["heat", "live", "timeline"].every((id) => byId(id).getBBox().height > 100),
  names: column(1).includes("</scr" + "ipt><u"),
  sortsDown: cyclesAfterClick() === ascending.toReversed().join(),
  sortsUp: cyclesAfterClick() === ascending.join(),
  selfContained: performance.getEntriesByType("resource").length === 0,
};
document.title = "failed: [" + Object.keys(checks).filter((name) => !checks[name]) + "]";
</script>
END
title=$(chromium --headless --no-sandbox --disable-gpu --disable-background-networking --user-data-dir="$work/profile" \
  --dump-dom "file://$work/report.html" 2>/dev/null | grep -o '<title>[^<]*' | sed -n 1p)
echo "$title"
[[ $title == '<title>failed: []' ]]
