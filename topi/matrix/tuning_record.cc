#include "matrix/tuning_record.h"

#include <atomic>
#include <locale>
#include <sstream>

namespace tulle::topi::matrix {
namespace {

using std::to_string;

/// The records that the cache did not take, newest first. The list only grows, so it needs no lock,
/// which a fork could inherit.
struct Unsaved {
  std::string key;
  Record record;
  const Unsaved* next;
};
std::atomic<const Unsaved*> unsaved{nullptr};

const Unsaved* find_unsaved(const cache::Key& key) {
  const Unsaved* item = unsaved.load();
  while (item != nullptr && item->key != key.text()) item = item->next;
  return item;
}

std::string spell(const Choices& choices) {
  std::string text;
  for (const auto& [name, value] : choices) {
    text += (text.empty() ? "" : ",") + name + "=" + to_string(value);
  }
  return "(" + text + ")";
}

std::string spell(const Widths& widths) {
  return to_string(widths.least) + ":" + to_string(widths.most) + ":" + to_string(widths.step);
}

std::string digest(const runtime::NDArray& array) {
  const auto bytes = static_cast<size_t>(array.size() * array.dtype().bytes());
  return cache::Key::of({array.data<const char>(), bytes}).text();
}

std::string format_record(const cache::Key& key, const Record& record) {
  std::string text = "tulle-tuning 1\n";
  text += "key " + key.text() + "\n";
  text += "plan " + record.plan + "\n";
  text += "tried " + to_string(record.tried) + "\n";
  text += "candidates " + to_string(record.candidates) + "\n";
  text += "milliseconds " + to_string(record.milliseconds) + "\n";
  text += "percent " + to_string(record.percent) + "\n";
  return text + "checksum " + cache::Key::of(text).text() + "\n";
}

std::optional<Record> parse_record(const cache::Key& key, const std::string& text) {
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  Record record;
  std::string word;
  in >> word >> word >> word >> word >> word >> std::ws;
  std::getline(in, record.plan);
  for (int64_t* number :
       {&record.tried, &record.candidates, &record.milliseconds, &record.percent}) {
    in >> word >> *number;
  }
  // Writing it again checks the version, the key, the labels and the checksum at once.
  if (format_record(key, record) != text) return std::nullopt;
  return record;
}

}  // namespace

std::string spell(const Plan& plan) {
  return plan.layout.format + spell(plan.layout.parameters) + " " + spell(plan.choices) + " " +
         spell(plan.widths);
}

cache::Key record_key(const Trial& trial) {
  const sparse::Pattern& pattern = trial.pattern;
  const Job& job = trial.job;
  std::string text;
  for (const std::string& part :
       {to_string(pattern.rows), to_string(pattern.columns), digest(pattern.indptr),
        digest(pattern.indices), job.matrix_type.name(), job.dense_type.name(),
        trial.result_type.name(), to_string(job.transposed), spell(job.widths),
        to_string(trial.prepare), features_of(trial.target)}) {
    text += part + "\n";
  }
  return cache::Key::of(text);
}

bool may_have_records() {
  return unsaved.load() != nullptr || cache::may_hold(cache::Shelf::kRecords);
}

std::optional<Record> find_record(const cache::Key& key) {
  if (const Unsaved* item = find_unsaved(key)) return item->record;
  const std::optional<std::string> text = cache::read(cache::Shelf::kRecords, key);
  return text ? parse_record(key, *text) : std::nullopt;
}

void keep_record(const cache::Key& key, const Record& record) {
  const bool saved = cache::write(cache::Shelf::kRecords, key, format_record(key, record));
  if (saved && find_unsaved(key) == nullptr) return;
  auto* item = new Unsaved{key.text(), record, unsaved.load()};
  while (!unsaved.compare_exchange_weak(item->next, item)) {
  }
}

}  // namespace tulle::topi::matrix
