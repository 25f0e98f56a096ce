#include "counters/metrics.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

namespace gputime {
namespace {

std::string_view take_until(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

}  // namespace

Metrics::Metrics(std::string_view lines) {
  while (!lines.empty()) {
    std::string_view line = take_until(lines, '\n');
    Metric& metric = metrics_.emplace_back();
    metric.label = std::string(take_until(line, ' ')) + ' ';
    metric.label += take_until(line, ' ');
    for (auto* terms = &metric.above; !line.empty();) {
      const std::string_view word = take_until(line, ' ');
      if (word == "/") terms = &metric.below;
      if (word != "/" && word != "+") terms->push_back(parse_term(word));
    }
    if (metric.below.empty()) metric.below.push_back({1, -1});
  }
}

Metrics::Term Metrics::parse_term(std::string_view word) {
  int weight = 1;
  word.remove_prefix(std::from_chars(word.data(), word.data() + word.size(), weight).ptr -
                     word.data());
  if (word.empty()) return {double(weight), -1};
  if (word.front() == '*') word.remove_prefix(1);
  const size_t place = std::find(counters.begin(), counters.end(), word) - counters.begin();
  if (place == counters.size()) counters.emplace_back(word);
  return {double(weight), int(place)};
}

void Metrics::emit(const FeatureSink& sink, Reading reading, const double* values) const {
  const auto sum = [&](const std::vector<Term>& terms) {
    double total = 0;
    for (const Term& term : terms)
      total += term.weight * (term.counter < 0 ? 1 : values[term.counter]);
    return total;
  };
  reading.position = 0;
  for (const Metric& metric : metrics_) {
    ++reading.position;
    // The program may have asked for a trap on division by zero.
    const double below = sum(metric.below);
    const double unknown = std::numeric_limits<double>::quiet_NaN();
    emit_reading(sink, reading, metric.label, below == 0 ? unknown : sum(metric.above) / below);
  }
}

void emit_reading(const FeatureSink& sink, Reading reading, std::string_view label, double value) {
  std::memcpy(&reading.value, &value, sizeof value);
  sink.emit(MetricRead{reading}, label);
}

}  // namespace gputime
