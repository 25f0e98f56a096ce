// The metrics that the launcher asked for, one to a line: `NAME UNIT 2*a + b / 100`. What comes
// before the slash is divided by all that comes after it.
#pragma once

#include <string>
#include <vector>

#include "session/feature_sink.hpp"

namespace gputime {

class Metrics {
 public:
  explicit Metrics(std::string_view lines);

  // Takes a value for each of `counters`.
  void emit(const FeatureSink& sink, Reading reading, const double* values) const;

  std::vector<std::string> counters;

 private:
  struct Term {
    double weight;
    int counter;  // or -1, for a constant
  };
  struct Metric {
    std::string label;  // its name and unit
    std::vector<Term> above, below;
  };

  Term parse_term(std::string_view word);

  std::vector<Metric> metrics_;
};

// `label` is a name, a space and a unit.
void emit_reading(const FeatureSink& sink, Reading reading, std::string_view label, double value);

}  // namespace gputime
