#include "poprt/ipu/graph.hpp"

#include <atomic>

#include "poprt/ipu/detail/state.hpp"
#include "runtime/base/text.hpp"
#include "runtime/program/tile_plan.hpp"
#include "runtime/simulator/target.hpp"

namespace poprt::ipu {

using detail::Access;
using detail::GraphState;
using detail::TensorState;

namespace detail {

GraphState& Access::of(const Graph& graph) {
  if (!graph.state_) fail("this Graph has been moved from");
  return *graph.state_;
}

ComputeSetDefinition& Access::of(const ComputeSet& computeSet, GraphState& graph) {
  if (computeSet.graph_ != graph.id) fail("a compute set does not belong to this graph");
  return graph.computeSets[computeSet.index_];
}

ComputeSet Access::make(uint64_t graph, std::size_t index) {
  ComputeSet computeSet;
  computeSet.graph_ = graph;
  computeSet.index_ = index;
  return computeSet;
}

}  // namespace detail

namespace {

simulator::TileId checkedTile(const Target& target, unsigned tile) {
  if (tile >= target.getNumTiles()) fail("there is no tile {}; the target has {}", tile, target.getNumTiles());
  return static_cast<simulator::TileId>(tile);
}

std::string nameOr(const std::string& name, std::string_view kind, std::size_t number) {
  return inQuotes(name.empty() ? formatted("{} {}", kind, number) : name);
}

}  // namespace

Target Target::fromName(const std::string& name, unsigned numIpus) {
  if (name != "ipu2" && name != "ipu21") fail("unknown target '{}'; it is ipu2 or ipu21", name);
  if (numIpus < 1 || numIpus > simulator::kMaxIpus)
    fail("a target has from 1 to {} IPUs, not {}", simulator::kMaxIpus, numIpus);
  Target target;
  target.name_ = name;
  target.numIpus_ = numIpus;
  return target;
}

unsigned Target::getTilesPerIPU() const { return simulator::targetNamed(name_).tiles; }
std::size_t Target::getBytesPerTile() const { return simulator::targetNamed(name_).tileBytes; }
double Target::getTileClockFrequency() const { return simulator::targetNamed(name_).clockHz; }

unsigned Vertex::tile() const { return state_->definition.tile; }

Span<std::byte> Vertex::operand(bool isOutput, std::size_t index, Type type) const {
  const std::vector<Tensor>& tensors = isOutput ? state_->definition.outputs : state_->definition.inputs;
  if (index >= tensors.size()) fail("the vertex has no {} {}", isOutput ? "output" : "input", index);
  Access::of(tensors[index]).expectType(type);
  const std::vector<std::byte>& bytes = (isOutput ? state_->outputs : state_->inputs)[index];
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};  // `input` makes it const again.
}

Graph::Graph(const Target& target) {
  static std::atomic<uint64_t> graphs = 0;
  state_ = std::make_unique<GraphState>(target, ++graphs);
}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

const Target& Graph::getTarget() const { return Access::of(*this).target; }

Tensor Graph::addVariable(Type type, const Shape& shape, const std::string& name) {
  GraphState& graph = Access::of(*this);
  TensorState whole{
      graph.id, graph.variables.size(), nameOr(name, "variable", graph.variables.size()), {type, shape.sizes}};
  withContext([&] { return whole.name; }, [&] { checkType(whole.type); });
  if (simulator::isNarrow(type) || type == Type::F64) fail("{} cannot hold {}", whole.name, popef::toString(type));
  if (std::cmp_greater(whole.type.bytes(), graph.target.getNumTiles() * graph.target.getBytesPerTile()))
    fail("{} takes {} bytes, which is more than all tiles have", whole.name, whole.type.bytes());
  whole.append({0, whole.type.count()});
  return graph.variables.emplace_back(Access::make(std::move(whole))).whole;
}

void Graph::setTileMapping(const Tensor& tensor, unsigned tile) {
  GraphState& graph = Access::of(*this);
  const TensorState& state = Access::of(tensor, graph.id);
  const simulator::TileId id = checkedTile(graph.target, tile);
  std::map<int64_t, simulator::TileId>& tiles = graph.variables[state.variable].tiles;
  for (const auto& [elements, before] : state.runs) {
    const auto after = tiles.emplace(elements.end, std::prev(tiles.upper_bound(elements.end))->second).first;
    tiles.erase(tiles.lower_bound(elements.begin), after);
    tiles[elements.begin] = id;
  }
}

void Graph::initialise(const Tensor& tensor, detail::Values values) {
  GraphState& graph = Access::of(*this);
  Access::of(tensor, graph.id).expectValues(values);
  graph.initialValues.emplace_back(tensor, std::move(values));
}

ComputeSet Graph::addComputeSet(const std::string& name) {
  GraphState& graph = Access::of(*this);
  graph.computeSets.push_back({nameOr(name, "compute set", graph.computeSets.size())});
  return Access::make(graph.id, graph.computeSets.size() - 1);
}

void Graph::addVertex(const ComputeSet& computeSet, unsigned tile, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& outputs, std::function<void(const Vertex&)> body,
                      std::uint32_t cycles) {
  GraphState& graph = Access::of(*this);
  if (!body) fail("a vertex needs a function");
  for (const Tensor& input : inputs) Access::of(input, graph.id);
  for (const Tensor& output : outputs) Access::of(output, graph.id).expectWritable();
  Access::of(computeSet, graph)
      .vertices.push_back({checkedTile(graph.target, tile), inputs, outputs, std::move(body), cycles});
}

}  // namespace poprt::ipu
