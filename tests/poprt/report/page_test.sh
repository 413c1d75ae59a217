#!/usr/bin/env bash
# Opens the pages of poprt report and poprt tune in headless Chromium, and checks what they draw and that the table sorts.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
./bazelw build --noshow_progress --show_result=0 //:bin/poprt

# A node's name becomes markup of the same length, which must stay text.
LC_ALL=C sed 's|/0/0.0/Conv|</script><u|g' examples/digits/model.onnx >"$work/model.onnx"
bazel-bin/bin/poprt compile "$work/model.onnx" -o "$work/model.popef" --batch_size 64
bazel-bin/bin/poprt report "$work/model.popef" --html "$work/report.html" >/dev/null

bazel-bin/bin/poprt tune "$work/model.onnx" --max_latency_ms 0.1 --html "$work/tune.html" &>/dev/null

tee -a "$work/report.html" "$work/tune.html" >/dev/null <<'END'
<script>
const count = (selector) => document.querySelectorAll(selector).length;
const column = (index) => [...byId("steps").rows].map((row) => row.cells[index].textContent);
const cyclesAfterClick = () => {
  document.querySelector("#by-cycles button").click();
  return column(6).map((text) => Number(text.replaceAll(",", ""))).join();
};
const ascending = report.steps.map((step) => step.cycles).sort((a, b) => a - b);
const checks = {
  headline: byId("figures").textContent.startsWith("Fits with Poplar"),
  losses: count("#losses li") === report.losses.length && report.losses.length > 0,
  trials: count("#trials circle") === (location.pathname.endsWith("tune.html") ? report.tuning.trials.length : 0),
  chart: !report.tuning || [...document.querySelectorAll("#trials circle")].every((dot) => dot.getBBox().x > 100 && dot.getBBox().y < 300),
  commands: !report.tuning || byId("picks").textContent.includes(report.tuning.best.command),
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
for page in report tune; do
  title=$(chromium --headless --no-sandbox --disable-gpu --disable-background-networking --user-data-dir="$work/profile" \
    --dump-dom "file://$work/$page.html" 2>/dev/null | grep -o '<title>[^<]*' | sed -n 1p)
  echo "$page: $title"
  [[ $title == '<title>failed: []' ]]
done
