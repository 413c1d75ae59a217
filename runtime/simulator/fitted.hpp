// The figures that nobody has published, and that were fitted to measurements of whole models. Each belongs to a
// mechanism, and none to a model. `benchmarks/run ipu --fit` derives them.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace poprt::simulator {

struct Fitted {
  /// Bringing a product's operands into the matrix unit's layout, and its results out of it.
  double layoutCyclesPerByte = 0.025;
  /// Turning short, evenly spaced runs into words that can be sent, as a transposition must.
  double transposeCyclesPerRun = 1.35;
  /// Each further compute set of a softmax or a layer norm, with the sync and the small exchange before it.
  double computeSetCycles = 1220;
  /// Of the published cycles of elementwise operations. PopART runs most of them in place, which is cheaper.
  double inPlaceShare = 0.67;

  double exchangeSetupCycles = 520;
  /// The share of an exchange's cycles in which its busiest tile moves a word. [ipu-stack] found a median of 0.83.
  double exchangeEfficiency = 0.88;
  /// Our plan returns each result to an even mapping, and copies for each view. Poplar leaves a result on the tiles
  /// that computed it, and folds a view into the next exchange. So it spends only this share of those cycles.
  double relayoutShare = 0.36;

  /// For each step of batchesPerStep batches.
  double launchSeconds = 9.9e-6;
  /// For each transfer. ASSUMED: half of it is the host's turn, which buffering hides.
  double hostSyncSeconds = 9.7e-6;

  /// A product's temporaries in Poplar, over the least that its operands and partial sums could take.
  double temporariesFactor = 1.39;
  /// Poplar's code for the copies and exchanges around each distinct step, beyond what our plan has.
  double rearrangementCodeBytes = 830;

  /// With these values in place of the usual ones. Throws for an unknown name, or a value that makes no sense.
  static Fitted with(const std::map<std::string, double>& values);
};

constexpr auto kFittedNames = std::to_array<std::pair<std::string_view, double Fitted::*>>({
    {"layout_cycles_per_byte", &Fitted::layoutCyclesPerByte},
    {"transpose_cycles_per_run", &Fitted::transposeCyclesPerRun},
    {"compute_set_cycles", &Fitted::computeSetCycles},
    {"in_place_share", &Fitted::inPlaceShare},
    {"exchange_setup_cycles", &Fitted::exchangeSetupCycles},
    {"exchange_efficiency", &Fitted::exchangeEfficiency},
    {"relayout_share", &Fitted::relayoutShare},
    {"launch_seconds", &Fitted::launchSeconds},
    {"host_sync_seconds", &Fitted::hostSyncSeconds},
    {"temporaries_factor", &Fitted::temporariesFactor},
    {"rearrangement_code_bytes", &Fitted::rearrangementCodeBytes},
});

}  // namespace poprt::simulator
