// Expands one step of a tile plan into the instructions that the tiles run. The plan only says how the step's loops are
// split: how much of each loop a tile owns, and how much of that it handles in one pass. The instructions say which
// bytes go to which tile, and what each tile computes. The compiler counts their cycles, and the tile machine runs
// them.
//
// Between steps, a tensor is stored in equal chunks on consecutive tiles. The IPU works in lock step, so each pass is:
//
//   sync, exchange           Each computing tile fetches its region of each operand into scratch memory.
//   compute                  It runs a codelet, a small kernel, which gives one block of the result.
//   sync, exchange, compute  Only if the depth (the loop that is summed over) is split: partial blocks are combined,
//                            in one stage or several.
//   sync, exchange           The blocks go to the tiles that store the result.
//
// An operand or a result that is stored on the very tiles that compute with it is used in place.
//
//   scratch:  | block | operand 0 | operand 1 | ...
//                     | partials from other tiles |     These arrive once the operands are no longer needed.
//
// Each buffer has a label. The tile machine marks written bytes with it and checks it on each read, which catches data
// that never arrived or was overwritten.
#include "runtime/simulator/expand.hpp"

#include <map>

#include "runtime/simulator/split_step.hpp"

namespace poprt::simulator {
namespace {

// Tensors take their labels from one half of the range, and temporaries from the other. Label 0 is unwritten memory.
constexpr int64_t kLabelsOfEachKind = 32767;

DataType unsignedOfSize(int64_t bytes) {
  return bytes == 1 ? DataType::U8 : bytes == 2 ? DataType::U16 : bytes == 4 ? DataType::U32 : DataType::U64;
}

/// Removes the lowest digit from a number in a mixed radix, and returns it.
int64_t takeDigit(int64_t& number, int64_t radix) { return std::exchange(number, number / radix) % radix; }

/// What one tile computes in one pass.
struct TileWork {
  TileId tile;
  std::vector<Range> ranges;  // For each loop.
  std::shared_ptr<const Codelet> codelet;
};

/// A region of the result, and the partial results that must be combined to give it. When one is left, it is the block
/// itself.
struct Block {
  View region;
  std::vector<ChunkedArray> partials;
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
        tileCount_(step.chip.allTiles()),
        blockAddress_(plan.scratchOffset),
        fetchAddress_(blockAddress_ + step.blockBytes(split_)),
        nextLabel_(firstLabel) {}

  void emitPass(int64_t pass) {
    const std::vector<TileWork> work = workInPass(pass);
    sink_(Sync());
    std::vector<Buffer> operands;
    Address address = fetchAddress_;
    for (std::size_t operand = 0; operand < step_.operands.size(); ++operand) {
      operands.push_back(fetchOperand(work, operand, address));
      address += step_.operandBytes(split_, operand);
    }

    const bool inPlace = step_.resultIsLocal(split_);
    const Buffer result = inPlace ? storedBuffer(step_.step.result) : Buffer{blockAddress_, newLabel()};
    Compute compute;
    for (const auto& [tile, ranges, codelet] : work) {
      // A codelet may take only the first operands: of the tiles that share a sum, for example, just one adds the bias.
      compute.vertices.push_back(
          {tile, codelet, {operands.begin(), operands.begin() + std::ssize(codelet->operands)}, result});
    }
    sink_(std::move(compute));
    if (inPlace) return;

    std::vector<Block> blocks = blocksOf(work);
    Label label = result.label;
    const Combining combining = step_.combining(split_);
    for (int stage = 1; stage <= combining.stages; ++stage) {
      label = combinePartials(blocks, label, combining.fanIn, stage == combining.stages);
    }
    storeResult(blocks, label);
  }

  /// For a gather that leaves its table where it is. One tile fetches the indices, and then each row by a dynamic
  /// lookup: an exchange whose sender is chosen while the program runs. `id` names the exchange that Expander::prepare
  /// has set up.
  void emitLookups(int64_t id) {
    const std::vector<TileWork> work = workInPass(0);
    sink_(Sync());
    const Buffer indices = fetchOperand(work, 1, fetchAddress_);

    // A gather's data is a stack of tables, one for each position along the axes before the gathered one. Its loops
    // are the tables, their rows, the indices, and the elements of a row.
    const Pieces tables = tensors_.piecesOf(step_.step.operands[0]);
    const int64_t tableBytes = tables.bytes() / rule_.loops[0].extent;
    const int64_t rowBytes = tableBytes / rule_.loops[1].extent;
    const TensorType& indexType = step_.operands[1];
    Pieces block{.label = newLabel()};
    block.append(work.front().tile, blockAddress_, step_.result.bytes());
    int64_t filled = 0;
    for (int64_t start = 0; start < tables.bytes(); start += tableBytes) {
      const auto table = std::make_shared<Pieces>(tables.slice({start, start + tableBytes}));
      for (int64_t index = 0; index < indexType.count(); ++index, filled += rowBytes) {
        const Buffer selector{static_cast<Address>(indices.address + index * indexType.elementSize()), indices.label};
        sink_(
            Lookup{id, table, Lookup::ByRow{{selector, indexType.element}}, block.slice({filled, filled + rowBytes})});
      }
    }
    storeResult(blocksOf(work), block.label);
  }

 private:
  Label newLabel() { return static_cast<Label>(1 + kLabelsOfEachKind + nextLabel_++ % kLabelsOfEachKind); }

  /// A tensor's own memory. This is only for tensors whose chunks have the same address on every tile.
  Buffer storedBuffer(TensorIndex tensor) const {
    return {tensors_.chunksOf(tensor).chunks.front().address, tensors_.labelOf(tensor)};
  }

  /// The range of each loop that a tile handles in a pass. Nothing if the tile is idle, which happens at the ragged end
  /// of a loop.
  ///
  /// The numbers of the tile and of the pass each have one digit for each loop. The last loop is the lowest digit, and
  /// the depth the highest. So the tiles that need the same rows of a product's left operand are neighbours, and the
  /// chip delivers to two neighbours at twice the rate.
  std::optional<std::vector<Range>> rangesOf(int64_t tile, int64_t pass) const {
    std::vector<Range> ranges(rule_.loops.size());
    const auto decode = [&](int loop) {
      const int64_t tileBegin = takeDigit(tile, step_.parts(split_, loop)) * split_.perTile[loop];
      const int64_t tileEnd = std::min(tileBegin + split_.perTile[loop], rule_.loops[loop].extent);
      const int64_t begin = tileBegin + takeDigit(pass, SplitStep::passes(split_, loop)) * split_.perPass[loop];
      ranges[loop] = {begin, std::min(begin + split_.perPass[loop], tileEnd)};
    };
    for (int loop = static_cast<int>(ranges.size()) - 1; loop >= 0; --loop) {
      if (loop == step_.depthLoop) continue;
      decode(loop);
      if (ranges[loop].size() <= 0) return std::nullopt;
    }
    if (step_.depthLoop) decode(*step_.depthLoop);  // An empty depth is still work: its sum of nothing must be written.
    return ranges;
  }

  std::vector<TileWork> workInPass(int64_t pass) {
    const TileId firstTile = step_.chip.firstTileOf(step_.mappingOfResult().ipu);
    std::vector<TileWork> work;
    for (TileId tile = 0, count = step_.tileCount(split_); tile < count; ++tile) {
      if (const auto ranges = rangesOf(tile, pass)) work.push_back({firstTile + tile, *ranges, codeletFor(*ranges)});
    }
    return work;
  }

  /// Most tiles do the same work on different data, and share one codelet. The key holds all that can make codelets
  /// differ.
  std::shared_ptr<const Codelet> codeletFor(const std::vector<Range>& ranges) {
    // Where a range starts matters only along the depth, and along a loop whose position enters the computation.
    Shape key = {step_.depthLoop ? ranges[*step_.depthLoop].begin : 0,
                 rule_.placedLoop ? ranges[*rule_.placedLoop].begin : 0};
    for (const Range& range : ranges) key.push_back(range.size());
    // At the edge of an image, part of a region is padding.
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
    return codelet =
               std::make_shared<Codelet>(std::move(part.primitive), operands,
                                         TensorType{step_.blockType(split_), rule_.result.shape(ranges)}, step_.ragged);
  }

  /// A number that is the same for two tiles exactly if they need the same region of an operand: their position in the
  /// grid of tiles, along only the loops that the operand follows.
  int64_t regionNumber(const Region& region, const TileWork& work) const {
    int64_t number = 0;
    for (const Access& axis : region.axes) {
      if (axis.loop == Access::kWhole) continue;
      number = number * step_.parts(split_, axis.loop) + work.ranges[axis.loop].begin / split_.perTile[axis.loop];
    }
    return number;
  }

  /// Brings each tile its region of an operand, and returns where it then is. Tiles that need the same region get it in
  /// one multicast.
  Buffer fetchOperand(const std::vector<TileWork>& work, std::size_t operand, Address address) {
    const TensorIndex tensor = step_.step.operands[operand];
    if (step_.operandIsLocal(split_, operand)) return storedBuffer(tensor);

    struct Multicast {
      const TileWork* anyReceiver;
      std::vector<TileId> receivers;
    };
    const Region& region = rule_.operands[operand];
    std::map<int64_t, Multicast> multicasts;
    for (const TileWork& each : work) {
      if (operand >= each.codelet->operands.size()) continue;
      Multicast& multicast = multicasts[regionNumber(region, each)];
      multicast.anyReceiver = &each;
      multicast.receivers.push_back(each.tile);
    }

    const Buffer buffer{address, newLabel()};
    const ChunkedArray stored = tensors_.chunksOf(tensor);
    ExchangeBuilder exchange(tileCount_, tensors_.labelOf(tensor), buffer.label, step_.fetchingIsRelayout());
    for (auto& [number, multicast] : multicasts)
      exchange.gather(stored, region.view(multicast.anyReceiver->ranges), std::move(multicast.receivers), address);
    sink_(std::move(exchange).finish());
    return buffer;
  }

  /// Groups the tiles' outputs by the block that they belong to. The depth is the highest digit of a tile's number, so
  /// the list goes through all blocks once for each part of the depth.
  std::vector<Block> blocksOf(const std::vector<TileWork>& work) const {
    std::vector<Block> blocks(work.size() / step_.depthParts(split_));
    for (std::size_t index = 0; index < work.size(); ++index) {
      const auto& [tile, ranges, codelet] = work[index];
      Block& block = blocks[index % blocks.size()];
      if (block.partials.empty()) block.region = rule_.result.view(ranges);
      block.partials.push_back({codelet->result.count(), codelet->result.elementSize(), {{tile, blockAddress_}}});
    }
    return blocks;
  }

  /// The codelet that reduces [partials, count] to [1, count]. The last stage also rounds to the result's type.
  std::shared_ptr<const Codelet> combiner(int64_t partials, int64_t count, bool isLastStage) {
    std::shared_ptr<const Codelet>& codelet = combiners_[{partials, count, isLastStage ? 1 : 0}];
    if (codelet) return codelet;
    DataType from = step_.blockType(split_);
    DataType to = isLastStage ? step_.result.element : from;
    // Some steps, such as a gather, find each element on one tile and leave zero bits on the others. Adding those as
    // integers keeps the element exactly, whatever its type.
    if (!rule_.combine) from = to = unsignedOfSize(step_.result.elementSize());
    return codelet =
               std::make_shared<Codelet>(Reduce{rule_.combine.value_or(Reduction::kSum)},
                                         std::vector{TensorType{from, {partials, count}}}, TensorType{to, {1, count}});
  }

  /// The instructions of one stage of combining, while they are being collected.
  struct CombiningStage {
    Buffer received;
    Buffer combined;
    bool isLast;
    ExchangeBuilder exchange;
    Compute compute;
  };

  /// Combines a group of partials of `count` elements into one, as a reduce-scatter: each tile that holds any of them
  /// receives one slice of them all, and reduces it. So the work is shared, and the result lies in slices on those
  /// tiles.
  ChunkedArray combineGroup(std::span<const ChunkedArray> group, int64_t count, CombiningStage& stage) {
    ChunkedArray result{};
    for (const ChunkedArray& partial : group)
      result.chunks.insert(result.chunks.end(), partial.chunks.begin(), partial.chunks.end());
    // Slices are whole words of the exchange.
    result.perTile = roundUp(ceilDiv(count, std::ssize(result.chunks)), SplitStep::kSliceGrain);
    result.chunks.resize(ceilDiv(count, result.perTile));  // A small block has fewer slices than there are tiles.

    for (int64_t begin = 0; const ChunkedArray::Place& slice : result.chunks) {
      const int64_t length = std::min(result.perTile, count - begin);
      for (Address to = stage.received.address; const ChunkedArray& partial : group) {
        stage.exchange.gather(partial, {{length}, {1}, begin}, {slice.tile}, to);
        to += length * partial.elementSize;
      }
      const auto codelet = combiner(std::ssize(group), length, stage.isLast);
      stage.compute.vertices.emplace_back(slice.tile, codelet, std::vector{stage.received}, stage.combined);
      result.elementSize = codelet->result.elementSize();
      begin += length;
    }
    return result;
  }

  /// One stage: replaces each `fanIn` partials of each block with their combination. Returns the label of the new
  /// partials.
  Label combinePartials(std::vector<Block>& blocks, Label partialLabel, int64_t fanIn, bool isLastStage) {
    const Buffer received{fetchAddress_, newLabel()};
    const Buffer combined{blockAddress_, newLabel()};
    CombiningStage stage{received, combined, isLastStage, ExchangeBuilder(tileCount_, partialLabel, received.label)};
    for (Block& block : blocks) {
      const std::vector<ChunkedArray> partials = std::exchange(block.partials, {});
      for (int64_t first = 0; first < std::ssize(partials); first += fanIn) {
        const auto group = std::span(partials).subspan(first, std::min(fanIn, std::ssize(partials) - first));
        block.partials.push_back(combineGroup(group, product(block.region.shape), stage));
      }
    }
    sink_(Sync());
    sink_(std::move(stage.exchange).finish());
    sink_(std::move(stage.compute));
    return combined.label;
  }

  /// Sends the finished blocks to the tiles that store the result.
  void storeResult(const std::vector<Block>& blocks, Label label) const {
    const ChunkedArray stored = tensors_.chunksOf(step_.step.result);
    ExchangeBuilder exchange(tileCount_, label, tensors_.labelOf(step_.step.result), step_.storingIsRelayout());
    for (const Block& block : blocks) {
      const ChunkedArray& values = block.partials.front();
      const int64_t count = product(block.region.shape);
      for (int64_t begin = 0; const ChunkedArray::Place& chunk : values.chunks) {
        exchange.scatter(chunk, block.region, begin, std::min(values.perTile, count - begin), stored);
        begin += values.perTile;
      }
    }
    sink_(Sync());
    sink_(std::move(exchange).finish());
  }

  const Expander& tensors_;  // Knows where each tensor is stored.
  const SplitStep& step_;
  const TilingRule& rule_;
  const Split& split_;
  const InstructionSink& sink_;
  int64_t tileCount_;  // Of all IPUs.
  Address blockAddress_;
  Address fetchAddress_;
  int64_t nextLabel_;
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
  // Each step starts its labels further on, so that what the step before left in scratch memory is unlikely to pass for
  // its own data. Labels repeat in the end, which can hide a fault but never invents one.
  constexpr int64_t kLabelsBetweenSteps = 251;
  const SplitStep splitStep(chip_, plan_, step);
  StepExpander expander(*this, splitStep, plan_.steps[step], static_cast<int64_t>(step) * kLabelsBetweenSteps, sink);
  if (plan_.steps[step].split.looksUp) return expander.emitLookups(static_cast<int64_t>(step));
  for (int64_t pass = 0; pass < splitStep.passCount(plan_.steps[step].split); ++pass) expander.emitPass(pass);
}

ChunkedArray Expander::chunksOf(TensorIndex tensor) const {
  const TileMapping& mapping = plan_.mappings[tensor];
  const TensorType& type = plan_.program.tensors[tensor].type;
  ChunkedArray array{mapping.perTile, type.elementSize()};
  for (int64_t chunk = 0, chunks = mapping.chunks(type); chunk < chunks; ++chunk) {
    array.chunks.push_back({tileOf(chip_, mapping, chunk), static_cast<Address>(memory_.addressOf(tensor, chunk))});
  }
  return array;
}

Pieces Expander::piecesOf(TensorIndex tensor) const {
  const ChunkedArray array = chunksOf(tensor);
  const int64_t total = plan_.program.tensors[tensor].type.bytes();
  Pieces pieces{.label = labelOf(tensor)};
  for (const auto& [tile, address] : array.chunks)
    pieces.append(tile, address, std::min(total - pieces.bytes(), array.perTile * array.elementSize));
  return pieces;
}

// A reshape shares its operand's memory, and so its label.
Label Expander::labelOf(TensorIndex tensor) const {
  return static_cast<Label>(1 + plan_.owners[tensor] % kLabelsOfEachKind);
}

}  // namespace poprt::simulator
