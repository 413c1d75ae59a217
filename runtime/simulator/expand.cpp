#include "runtime/ipu/expand.hpp"

#include <map>

#include "runtime/ipu/split_step.hpp"

namespace poprt::sim {
namespace {

// Tensors take their labels from one half of the range, and temporaries from the other.
constexpr int64_t kLabelsOfEachKind = 32767;

DataType unsignedOfSize(int64_t bytes) {
  return bytes == 1 ? DataType::U8 : bytes == 2 ? DataType::U16 : bytes == 4 ? DataType::U32 : DataType::U64;
}

/// One tile's work in one pass.
struct Share {
  TileId tile;
  std::vector<Range> ranges;
  std::shared_ptr<const Codelet> codelet;
};

/// A block of the result, and the spread arrays that hold its partials. When one is left, it is the block itself.
struct Block {
  View region;
  std::vector<Spread> partials;
};

class StepExpander {
 public:
  StepExpander(const Expander& tensors, const SplitStep& step, const StepPlan& plan, int64_t firstLabel,
               const InstructionSink& sink)
      : tensors_(tensors),
        step_(step),
        rule_(step.rule),
        split_(plan.split),
        sink_(sink),
        tiles_(step.chip.allTiles()),
        blockAddress_(plan.scratchOffset),
        fetchAddress_(blockAddress_ + step.blockBytes(split_)),
        labelCount_(firstLabel) {}

  void runPass(int64_t pass) {
    const std::vector<Share> shares = sharesOf(pass);
    sink_(Sync());
    std::vector<Buffer> operands;
    for (Address address = fetchAddress_; operands.size() < step_.operands.size();) {
      const std::size_t operand = operands.size();
      operands.push_back(fetch(shares, operand, address));
      address += step_.operandBytes(split_, operand);
    }

    const bool inPlace = step_.resultIsLocal(split_);
    Buffer result = inPlace ? homeBuffer(step_.step.result) : Buffer{blockAddress_, newLabel()};
    Compute compute;
    for (const auto& [tile, ranges, codelet] : shares) {
      compute.vertices.push_back(
          {tile, codelet, {operands.begin(), operands.begin() + std::ssize(codelet->operands)}, result});
    }
    sink_(std::move(compute));
    if (inPlace) return;

    std::vector<Block> blocks = blocksOf(shares);
    const Combining combining = step_.combining(split_);
    for (int stage = 1; stage <= combining.stages; ++stage) {
      result.label = combine(blocks, result.label, combining.fanIn, stage == combining.stages);
    }
    sendHome(blocks, result.label);
  }

  /// The loops are those of a gather: tables, their rows, indices, and the elements of a row.
  void runLookups(int64_t id) {
    const std::vector<Share> shares = sharesOf(0);
    sink_(Sync());
    const Buffer indices = fetch(shares, 1, fetchAddress_);

    const Pieces tables = tensors_.piecesOf(step_.step.operands[0]);
    const int64_t tableBytes = tables.bytes() / rule_.loops[0].extent;
    const int64_t rowBytes = tableBytes / rule_.loops[1].extent;
    const TensorType& indexType = step_.operands[1];
    Pieces block{.label = newLabel()};
    block.append(shares.front().tile, blockAddress_, step_.result.bytes());
    for (int64_t start = 0, done = 0; start < tables.bytes(); start += tableBytes) {
      const auto table = std::make_shared<Pieces>(tables.slice({start, start + tableBytes}));
      for (int64_t index = 0; index < indexType.count(); ++index, done += rowBytes) {
        const Buffer selector{static_cast<Address>(indices.address + index * indexType.elementSize()), indices.label};
        sink_(Lookup{id, table, Lookup::ByRow{{selector, indexType.element}}, block.slice({done, done + rowBytes})});
      }
    }
    sendHome(blocksOf(shares), block.label);
  }

 private:
  Label newLabel() { return static_cast<Label>(1 + kLabelsOfEachKind + labelCount_++ % kLabelsOfEachKind); }

  Buffer homeBuffer(TensorIndex tensor) const {
    return {tensors_.spreadOf(tensor).chunks.front().address, tensors_.labelOf(tensor)};
  }

  /// Tiles count through the other loops, the last fastest, and then through the depth. So the tiles that need the same
  /// activations are neighbours, which can receive in pairs.
  std::vector<Share> sharesOf(int64_t pass) {
    const int loops = static_cast<int>(rule_.loops.size());
    std::vector<Share> shares;
    for (TileId tile = 0, count = step_.tileCount(split_); tile < count; ++tile) {
      std::vector<Range> ranges(loops);
      bool idle = false;
      int64_t tileRest = tile;
      int64_t passRest = pass;
      const auto take = [&](int loop) {
        const int64_t parts = step_.parts(split_, loop);
        const int64_t passes = SplitStep::passes(split_, loop);
        const int64_t owned = std::exchange(tileRest, tileRest / parts) % parts * split_.perTile[loop];
        const int64_t begin = owned + std::exchange(passRest, passRest / passes) % passes * split_.perPass[loop];
        ranges[loop] = {
            begin, std::min({begin + split_.perPass[loop], owned + split_.perTile[loop], rule_.loops[loop].extent})};
        idle = idle || (ranges[loop].size() <= 0 && loop != step_.depthLoop);
      };
      for (int loop = loops - 1; loop >= 0; --loop) {
        if (loop != step_.depthLoop) take(loop);
      }
      if (step_.depthLoop) take(*step_.depthLoop);
      if (!idle)
        shares.push_back({step_.chip.firstTileOf(step_.homeOfResult().ipu) + tile, ranges, codeletFor(ranges)});
    }
    return shares;
  }

  std::shared_ptr<const Codelet> codeletFor(const std::vector<Range>& ranges) {
    // Parts differ only in their sizes, in what falls outside the operands, and in where they start along two loops.
    Shape key = {step_.depthLoop ? ranges[*step_.depthLoop].begin : 0,
                 rule_.placedLoop ? ranges[*rule_.placedLoop].begin : 0};
    for (const Range& range : ranges) key.push_back(range.size());
    for (const Region& region : rule_.operands) {
      for (const Access& axis : region.axes) {
        const Access::Cut cut = axis.cut(ranges);
        key.insert(key.end(), {cut.before, cut.after});
      }
    }
    std::shared_ptr<const Codelet>& codelet = codelets_[key];
    if (codelet) return codelet;
    TilingRule::Part part = rule_.part(rule_, ranges);
    std::vector<TensorType> operands;
    operands.reserve(part.operandCount);
    for (std::size_t operand = 0; operand < part.operandCount; ++operand) {
      operands.push_back({step_.operands[operand].element, rule_.operands[operand].shape(ranges)});
    }
    return codelet = std::make_shared<Codelet>(std::move(part.primitive), operands,
                                               TensorType{step_.blockType(split_), rule_.result.shape(ranges)});
  }

  /// Tiles that need the same region get it in one multicast.
  Buffer fetch(const std::vector<Share>& shares, std::size_t operand, Address address) {
    const TensorIndex tensor = step_.step.operands[operand];
    const Region& region = rule_.operands[operand];
    if (step_.operandIsLocal(split_, operand)) return homeBuffer(tensor);

    std::map<int64_t, std::pair<const Share*, std::vector<TileId>>> listeners;
    for (const Share& share : shares) {
      if (operand >= share.codelet->operands.size()) continue;
      int64_t key = 0;
      for (const Access& axis : region.axes) {
        if (axis.loop != Access::kWhole)
          key = key * step_.parts(split_, axis.loop) + share.ranges[axis.loop].begin / split_.perTile[axis.loop];
      }
      auto& [example, tiles] = listeners[key];
      example = &share;
      tiles.push_back(share.tile);
    }
    const Buffer buffer{address, newLabel()};
    const Spread home = tensors_.spreadOf(tensor);
    ExchangeBuilder exchange(tiles_, tensors_.labelOf(tensor), buffer.label);
    for (auto& [key, group] : listeners)
      exchange.gather(home, region.view(group.first->ranges), std::move(group.second), address);
    sink_(std::move(exchange).finish());
    return buffer;
  }

  std::vector<Block> blocksOf(const std::vector<Share>& shares) const {
    std::vector<Block> blocks(shares.size() / step_.depthParts(split_));
    for (std::size_t index = 0; index < shares.size(); ++index) {
      const auto& [tile, ranges, codelet] = shares[index];
      Block& block = blocks[index % blocks.size()];
      if (block.partials.empty()) block.region = rule_.result.view(ranges);
      block.partials.push_back({codelet->result.count(), codelet->result.elementSize(), {{tile, blockAddress_}}});
    }
    return blocks;
  }

  std::shared_ptr<const Codelet> combiner(int64_t partials, int64_t count, bool last) {
    std::shared_ptr<const Codelet>& codelet = combiners_[{partials, count, last ? 1 : 0}];
    if (codelet) return codelet;
    DataType from = step_.blockType(split_);
    DataType to = last ? step_.result.element : from;
    // Adding zero bits as integers changes no value of any type.
    if (!rule_.combine) from = to = unsignedOfSize(step_.result.elementSize());
    return codelet =
               std::make_shared<Codelet>(Reduce{rule_.combine.value_or(Reduction::kSum)},
                                         std::vector{TensorType{from, {partials, count}}}, TensorType{to, {1, count}});
  }

  /// The tiles that hold `fanIn` partials each take a slice of them all, and combine it.
  Label combine(std::vector<Block>& blocks, Label partialLabel, int64_t fanIn, bool last) {
    const Buffer gathered{fetchAddress_, newLabel()};
    const Buffer combined{blockAddress_, newLabel()};
    ExchangeBuilder exchange(tiles_, partialLabel, gathered.label);
    Compute compute;
    for (Block& block : blocks) {
      const int64_t count = product(block.region.shape);
      std::vector<Spread> results;
      for (int64_t first = 0; first < std::ssize(block.partials); first += fanIn) {
        const auto cluster =
            std::span(block.partials).subspan(first, std::min(fanIn, std::ssize(block.partials) - first));
        Spread& result = results.emplace_back();
        for (const Spread& partial : cluster)
          result.chunks.insert(result.chunks.end(), partial.chunks.begin(), partial.chunks.end());
        result.perTile = roundUp(ceilDiv(count, std::ssize(result.chunks)), SplitStep::kSliceGrain);
        result.chunks.resize(ceilDiv(count, result.perTile));
        for (int64_t begin = 0; const Spread::Place& member : result.chunks) {
          const int64_t length = std::min(result.perTile, count - begin);
          for (Address to = gathered.address; const Spread& partial : cluster) {
            exchange.gather(partial, {{length}, {1}, begin}, {member.tile}, to);
            to += length * partial.elementSize;
          }
          const Vertex& vertex = compute.vertices.emplace_back(member.tile, combiner(std::ssize(cluster), length, last),
                                                               std::vector{gathered}, combined);
          result.elementSize = vertex.codelet->result.elementSize();
          begin += length;
        }
      }
      block.partials = std::move(results);
    }
    sink_(Sync());
    sink_(std::move(exchange).finish());
    sink_(std::move(compute));
    return combined.label;
  }

  void sendHome(const std::vector<Block>& blocks, Label label) const {
    const Spread home = tensors_.spreadOf(step_.step.result);
    ExchangeBuilder exchange(tiles_, label, tensors_.labelOf(step_.step.result));
    for (const Block& block : blocks) {
      const Spread& values = block.partials.front();
      const int64_t count = product(block.region.shape);
      for (int64_t begin = 0; const Spread::Place& chunk : values.chunks) {
        exchange.scatter(chunk, block.region, begin, std::min(values.perTile, count - begin), home);
        begin += values.perTile;
      }
    }
    sink_(Sync());
    sink_(std::move(exchange).finish());
  }

  const Expander& tensors_;
  const SplitStep& step_;
  const TilingRule& rule_;
  const Split& split_;
  const InstructionSink& sink_;
  int64_t tiles_;
  Address blockAddress_;
  Address fetchAddress_;
  int64_t labelCount_;
  std::map<Shape, std::shared_ptr<const Codelet>> codelets_;
  std::map<Shape, std::shared_ptr<const Codelet>> combiners_;
};

}  // namespace

void Expander::prepare(const InstructionSink& sink) const {
  for (int64_t step = 0; step < std::ssize(plan_.steps); ++step) {
    if (plan_.steps[step].split.looksUp) sink(PrepareLookup{step});
  }
}

void Expander::expand(std::size_t step, const InstructionSink& sink) const {
  // So that a step does not mistake its predecessor's leftovers for its own.
  constexpr int64_t kLabelsBetweenSteps = 251;
  const SplitStep splitStep(chip_, plan_, step);
  StepExpander expander(*this, splitStep, plan_.steps[step], static_cast<int64_t>(step) * kLabelsBetweenSteps, sink);
  if (plan_.steps[step].split.looksUp) return expander.runLookups(static_cast<int64_t>(step));
  for (int64_t pass = 0; pass < splitStep.passCount(plan_.steps[step].split); ++pass) expander.runPass(pass);
}

Spread Expander::spreadOf(TensorIndex tensor) const {
  const Home& home = plan_.homes[tensor];
  const TensorType& type = plan_.program.tensors[tensor].type;
  Spread spread{home.perTile, type.elementSize()};
  for (int64_t chunk = 0, chunks = home.chunks(type); chunk < chunks; ++chunk) {
    spread.chunks.push_back({tileOf(chip_, home, chunk), static_cast<Address>(memory_.addressOf(tensor, chunk))});
  }
  return spread;
}

Pieces Expander::piecesOf(TensorIndex tensor) const {
  const Spread spread = spreadOf(tensor);
  const int64_t total = plan_.program.tensors[tensor].type.bytes();
  Pieces pieces{.label = labelOf(tensor)};
  for (const auto& [tile, address] : spread.chunks)
    pieces.append(tile, address, std::min(total - pieces.bytes(), spread.perTile * spread.elementSize));
  return pieces;
}

Label Expander::labelOf(TensorIndex tensor) const {
  return static_cast<Label>(1 + plan_.owners[tensor] % kLabelsOfEachKind);
}

}  // namespace poprt::sim
