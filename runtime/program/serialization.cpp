#include "popef/io/bytes.hpp"
#include "runtime/program/attributes.hpp"
#include "runtime/program/migration.hpp"
#include "runtime/program/program.hpp"
#include "runtime/program/program_generated.h"
#include "runtime/program/tile_plan.hpp"

namespace poprt::program {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

Offset<schema::Tensor> build(FlatBufferBuilder& builder, const Tensor& tensor) {
  const Sizes& shape = tensor.type.shape;
  Shape registers;
  for (int64_t axis = 0; axis < tensor.type.rank(); ++axis) {
    if (!shape.at(axis).isFixed()) registers.push_back(shape.at(axis).asAtom()->index);
  }
  return schema::CreateTensorDirect(builder, static_cast<int>(tensor.type.element), &shape.withOpenAsMinusOne(),
                                    tensor.constant ? tensor.constant->c_str() : nullptr, tensor.offset,
                                    static_cast<uint8_t>(tensor.extent), tensor.rowsEach,
                                    registers.empty() ? nullptr : &registers, tensor.reshapes);
}

Offset<schema::Requirement> build(FlatBufferBuilder& builder, const Requirement& requirement) {
  return schema::CreateRequirementDirect(builder, requirement.margin.asAtom()->index, requirement.message.c_str());
}

Offset<schema::Step> build(FlatBufferBuilder& builder, const Step& step) {
  std::vector<Offset<schema::Attribute>> attributes;
  for (const Attribute& attribute : attributesOf(step.primitive)) {
    attributes.push_back(schema::CreateAttributeDirect(builder, attribute.name.c_str(), attribute.value.c_str()));
  }
  return schema::CreateStepDirect(builder, step.name.c_str(), std::string(nameOf(step.primitive)).c_str(), &attributes,
                                  &step.operands, step.result, step.guard);
}

Offset<schema::Guard> build(FlatBufferBuilder& builder, const Guard& guard) {
  return schema::CreateGuard(builder, guard.parent, guard.condition, guard.runsIf, guard.branch);
}

template <typename T>
std::vector<T> read(const flatbuffers::Vector<T>* stored) {
  return popef::io::copyElements<T>(stored->Data(), stored->size());
}

template <typename Struct>
std::vector<Struct> read(const flatbuffers::Vector<const Struct*>* stored) {
  return stored == nullptr ? std::vector<Struct>() : popef::io::copyElements<Struct>(stored->Data(), stored->size());
}

Tensor read(const schema::Tensor& stored) {
  Tensor tensor{.type = {static_cast<DataType>(stored.element()), read(stored.shape())},
                .offset = stored.offset(),
                .extent = static_cast<Extent>(stored.extent()),
                .rowsEach = stored.rows_each(),
                .reshapes = stored.reshapes()};
  if (stored.registers() != nullptr) {
    const Shape registers = read(stored.registers());
    for (int64_t axis = 0, next = 0; axis < tensor.type.rank() && next < std::ssize(registers); ++axis) {
      if (tensor.type.dim(axis) == -1) tensor.type.shape.set(axis, Size::symbol(registers[next++]));
    }
  }
  if (!popef::isKnown(tensor.type.element)) fail("unknown element type {}", stored.element());
  if (stored.constant() != nullptr) tensor.constant = stored.constant()->str();
  return tensor;
}

Step read(const schema::Step& stored) {
  std::vector<Attribute> attributes;
  for (const schema::Attribute* attribute : *stored.attributes()) {
    attributes.emplace_back(attribute->name()->str(), attribute->value()->str());
  }
  return {stored.name()->str(), makePrimitive(stored.primitive()->string_view(), attributes), read(stored.operands()),
          stored.result(), stored.guard()};
}

Requirement read(const schema::Requirement& stored) { return {Size::symbol(stored.margin()), stored.message()->str()}; }

Guard read(const schema::Guard& stored) {
  return {stored.parent(), stored.condition(), stored.runs_if(), stored.branch()};
}

Offset<schema::StepPlan> build(FlatBufferBuilder& builder, const StepPlan& step) {
  return schema::CreateStepPlanDirect(builder, &step.split.perTile, &step.split.perPass, step.scratchOffset,
                                      static_cast<uint8_t>(step.purpose), step.cycles.sync, step.cycles.exchange,
                                      step.cycles.compute, step.stage, step.reusesCode, step.split.looksUp);
}

StepPlan read(const schema::StepPlan& stored) {
  return {{read(stored.per_tile()), read(stored.per_pass()), stored.looks_up()},
          stored.scratch_offset(),
          static_cast<Purpose>(stored.purpose()),
          {stored.sync_cycles(), stored.exchange_cycles(), stored.compute_cycles()},
          stored.stage(),
          stored.reuses_code()};
}

Offset<schema::PlanOptions> build(FlatBufferBuilder& builder, const PlanOptions& options) {
  return schema::CreatePlanOptions(
      builder, options.halfPartials, options.use128BitConvUnitLoad, options.enableMultiStageReduce,
      options.enableFastReduce, options.batchesPerStep, options.numIOTiles, options.enablePrefetchDatastreams,
      options.streamBufferingDepth, options.groupHostSync, options.rearrangeStreamsOnHost,
      options.rearrangeAnchorsOnHost, options.numIpus, options.enablePipelining, options.equalStepsShareCode,
      options.availableMemoryProportion, options.float8Activations, options.batchSize);
}

PlanOptions read(const schema::PlanOptions& stored) {
  return {stored.half_partials(),
          stored.use_128bit_conv_unit_load(),
          stored.enable_multi_stage_reduce(),
          stored.enable_fast_reduce(),
          stored.batches_per_step(),
          stored.num_io_tiles(),
          stored.enable_prefetch_datastreams(),
          stored.stream_buffering_depth(),
          stored.group_host_sync(),
          stored.rearrange_streams_on_host(),
          stored.rearrange_anchors_on_host(),
          stored.num_ipus(),
          stored.enable_pipelining(),
          stored.equal_steps_share_code(),
          stored.available_memory_proportion(),
          stored.float8_activations(),
          stored.batch_size()};
}

template <typename T>
auto buildEach(FlatBufferBuilder& builder, const std::vector<T>& items) {
  std::vector<decltype(build(builder, items.front()))> built;
  built.reserve(items.size());
  for (const T& item : items) built.push_back(build(builder, item));
  return built;
}

template <typename Table>
auto readEach(const flatbuffers::Vector<Offset<Table>>* stored) {
  std::vector<decltype(read(*stored->Get(0)))> items;
  items.reserve(stored->size());
  for (const Table* item : *stored) items.push_back(read(*item));
  return items;
}

Offset<schema::Program> build(FlatBufferBuilder& builder, const Program& program, Offset<schema::TilePlan> plan) {
  const auto tensors = buildEach(builder, program.tensors);
  const auto steps = buildEach(builder, program.steps);
  const auto derivations = buildEach(builder, program.derivations);
  const auto guards = buildEach(builder, program.guards);
  std::vector<schema::ModelStart> models;
  models.reserve(program.laterModels.size());
  for (const auto& [step, input, output] : program.laterModels) models.emplace_back(step, input, output);
  const auto requirements = buildEach(builder, program.sizes.requirements);
  std::vector<schema::SizeInstruction> instructions;
  instructions.reserve(program.sizes.instructions.size());
  for (const auto& [operation, first, second] : program.sizes.instructions)
    instructions.emplace_back(static_cast<int64_t>(operation), first, second);
  return schema::CreateProgramDirect(builder, program.arenaBytes, &tensors, &steps, &program.inputs, &program.outputs,
                                     plan, &models, &derivations, &guards,
                                     program.whyNoTilePlan.empty() ? nullptr : program.whyNoTilePlan.c_str(),
                                     &instructions, &requirements, kProgramVersion);
}

Program read(const schema::Program& stored) {
  Program program{stored.arena_bytes(), readEach(stored.tensors()), readEach(stored.steps()), read(stored.inputs()),
                  read(stored.outputs())};
  for (const schema::ModelStart& start : read(stored.later_models()))
    program.laterModels.push_back({start.step(), start.input(), start.output()});
  if (stored.derivations() != nullptr) program.derivations = readEach(stored.derivations());
  if (stored.guards() != nullptr) program.guards = readEach(stored.guards());
  for (const schema::SizeInstruction& each : read(stored.size_instructions()))
    program.sizes.instructions.push_back(
        {static_cast<SizeProgram::Operation>(each.operation()), each.first(), each.second()});
  if (stored.requirements() != nullptr) program.sizes.requirements = readEach(stored.requirements());
  program.whyNoTilePlan = flatbuffers::GetString(stored.why_no_tile_plan());
  return program;
}

Offset<schema::TilePlan> build(FlatBufferBuilder& builder, const TilePlan& plan) {
  const auto options = build(builder, plan.options);
  const auto program = build(builder, plan.program, {});
  const auto steps = buildEach(builder, plan.steps);
  std::vector<schema::TileMapping> mappings;
  std::vector<uint8_t> ipus;
  for (const TileMapping& mapping : plan.mappings) {
    mappings.emplace_back(mapping.firstTile, mapping.perTile);
    ipus.push_back(static_cast<uint8_t>(mapping.ipu));
  }
  return schema::CreateTilePlanDirect(builder, plan.target.c_str(), options, program, &mappings, &steps, &plan.owners,
                                      &plan.inputTimes, &plan.outputTimes, &ipus, plan.cycleModel);
}

TilePlan read(const schema::TilePlan& stored) {
  TilePlan plan{.target = stored.target()->str(),
                .options = read(*stored.options()),
                .program = read(*stored.program()),
                .steps = readEach(stored.steps()),
                .owners = read(stored.owners()),
                .inputTimes = read(stored.input_times()),
                .outputTimes = read(stored.output_times()),
                .cycleModel = stored.cycle_model()};
  std::vector<uint8_t> ipus = stored.ipus() != nullptr ? read(stored.ipus()) : std::vector<uint8_t>();
  ipus.resize(stored.mappings()->size());
  for (const schema::TileMapping& mapping : read(stored.mappings()))
    plan.mappings.push_back({mapping.first_tile(), mapping.per_tile(), ipus[plan.mappings.size()]});
  if (plan.program.isOpen()) fail("a tile plan cannot have open sizes");
  verify(plan);
  return plan;
}

}  // namespace

std::string serialize(const Program& program) {
  FlatBufferBuilder builder;
  const auto plan = program.tilePlan ? build(builder, *program.tilePlan) : Offset<schema::TilePlan>();
  schema::FinishProgramBuffer(builder, build(builder, program, plan));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

Program deserialize(std::span<const std::byte> bytes) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) fail("the program is too large");
  // A table takes at least four bytes. The default limit of a million would refuse large models.
  const flatbuffers::Verifier::Options limits{.max_tables = static_cast<flatbuffers::uoffset_t>(bytes.size() / 4)};
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), limits);
  if (!schema::VerifyProgramBuffer(verifier)) fail("it is not a program that `poprt compile` wrote");

  const schema::Program& stored = *schema::GetProgram(bytes.data());
  Program program = read(stored);
  migrate(program, stored.version());
  verify(program);
  if (stored.tile_plan() != nullptr && program.isOpen()) fail("an open program cannot have a tile plan");
  if (stored.tile_plan() != nullptr) program.tilePlan = std::make_shared<TilePlan>(read(*stored.tile_plan()));
  return program;
}

}  // namespace poprt::program
