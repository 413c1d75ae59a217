// The body is lowered for what the loop starts with. If it gives back other sizes, those are left open, and it is
// lowered again, until what it is given suits what it gives.
#include "poprt/compiler/onnx/operators/passage.hpp"
#include "poprt/compiler/onnx/operators/repetition.hpp"

namespace poprt::compiler::onnx {
namespace {

class BodyKeeper {
  using Values = std::vector<Value>;

 public:
  BodyKeeper(OnnxNode& node, const Repetition& loop)
      : node_(node), graph_(node.graph), loop_(loop), initial_(loop.carried) {
    // What is collected is carried too, as a sequence that starts empty.
    initial_.resize(initial_.size() + loop.collected, node.standFor(Sequence()));
    for (const Value value : initial_) passages_.emplace_back(node, value);
  }

  Values lower() {
    Provenance& shared = node_.provenance;
    const Restorer outer(shared.isInLoop);
    const bool isOutermost = !std::exchange(shared.isInLoop, true);
    for (const std::exception_ptr earlier = shared.failureInLoop; !tryBody(); shared.failureInLoop = earlier)
      graph_.abandonSince(start_);
    if (isOutermost && shared.failureInLoop) std::rethrow_exception(shared.failureInLoop);
    Values results;
    for (const Passage& passage : passages_) {
      // With new symbols, since those of the body stand for other numbers on each trip.
      const Value last = passage.assemble(node_, carry(passage, carries_[results.size()]));
      results.push_back(results.size() < loop_.carried.size() ? last : stack(*node_.sequenceOf(last)->joined));
    }
    return results;
  }

 private:
  Values carry(const Passage& passage, Values parts) {
    for (auto part = parts.begin(); const Sizes& shape : passage.newShapes(graph_)) {
      *part = graph_.carry(*part, shape);
      ++part;
    }
    return parts;
  }

  Value unlessLast(Value going, Value trip) {
    if (!loop_.mostTrips) return going;
    return graph_.apply(Opcode::kAnd, {going, graph_.apply(Opcode::kLess, {trip, *loop_.mostTrips})});
  }

  /// Returns false if some passage has had to be widened.
  bool tryBody() {
    start_ = graph_.mark();
    carries_.clear();
    for (const Passage& passage : passages_)
      carries_.push_back(carry(passage, passage.partsOf(node_, initial_[carries_.size()])));
    const Value trip = graph_.carry(graph_.size(0), {});
    const Value going = graph_.carry(unlessLast(loop_.going, graph_.size(0)), {});
    bool suits = true;
    graph_.inBody(going, [&] {
      Values values;
      for (const Passage& passage : passages_) values.push_back(passage.assemble(node_, carries_[values.size()]));
      Values results = loop_.body(trip, {values.begin(), values.end() - std::ptrdiff_t(loop_.collected)});
      const Value goesOn = graph_.reshape(results.front(), {});
      results.erase(results.begin());
      canStopEarly_ = graph_.scalarOf(goesOn) != 1.0 || graph_.scalarOf(loop_.going) != 1.0;
      const Value nextTrip = graph_.apply(Opcode::kAdd, trip, 1);
      Values pairs = {trip, nextTrip, going, unlessLast(goesOn, nextTrip)};
      for (std::size_t index = 0; index < results.size(); ++index) {
        if (index >= loop_.carried.size()) results[index] = collect(values[index], results[index]);
        suits &= !passages_[index].widen(Passage(node_, results[index]), start_.symbols);
        if (!suits) continue;
        for (auto own = carries_[index].begin(); const Value part : passages_[index].partsOf(node_, results[index]))
          pairs.insert(pairs.end(), {*own++, part});
      }
      return pairs;
    });
    return suits;
  }

  Value collect(Value earlier, Value item) {
    if (node_.sequenceOf(item) != nullptr) fail("a scan output must be a tensor");
    const JoinedItems added = JoinedItems::of(graph_, {item});
    const std::optional<JoinedItems>& items = node_.sequenceOf(earlier)->joined;
    return node_.standFor(Sequence{.joined = items ? items->followedBy(graph_, added) : added});
  }

  /// If the number of trips is known before the loop, so is that of the results.
  Value stack(JoinedItems items) {
    if (!canStopEarly_ && loop_.mostTrips) {
      if (const std::optional<Size> trips = graph_.knownSizesIn(*loop_.mostTrips).front())
        items.shapes = graph_.reshape(items.shapes, {maxOf(*trips, 0), std::ssize(items.itemSizes)});
    }
    return items.stacked(graph_);
  }

  OnnxNode& node_;
  Builder& graph_;
  const Repetition& loop_;
  Values initial_;
  std::vector<Passage> passages_;
  Builder::Mark start_;
  std::vector<Values> carries_;  // For each passage.
  bool canStopEarly_ = true;
};

}  // namespace

std::vector<Value> keepBody(OnnxNode& node, const Repetition& loop) { return BodyKeeper(node, loop).lower(); }

}  // namespace poprt::compiler::onnx
