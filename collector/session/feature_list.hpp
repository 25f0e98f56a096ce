#pragma once

#include <memory>
#include <vector>

#include "session/feature.hpp"

namespace gputime {

// Makes the features that the settings ask for. One that fails does not affect the others.
std::vector<std::unique_ptr<Feature>> make_features(const FeatureSetup& setup);

}  // namespace gputime
