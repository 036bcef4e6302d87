// The candidates that tuning has chosen, for all sessions of the process. Any thread may call
// these.
#pragma once

#include "kernel.h"
#include "tuning/settings.h"

namespace epforge::cuda {

// The candidate's name. Layers of one shape share a choice, whatever their weights.
std::optional<std::string> FindChoice(const Operation& operation, const Settings& settings);
// An earlier choice stays, so that later sessions go on giving the results of the earlier ones.
void KeepChoice(const Operation& operation, const Settings& settings, const std::string& name);

// These two are for `Kernels`.
std::string SaveChoicesFor(const Graph& loaded);
void RestoreSavedChoices(const std::string& saved);

}  // namespace epforge::cuda
