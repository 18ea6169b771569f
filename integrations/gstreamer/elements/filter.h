// What the elements have in common: two pads, properties from a table, and a buffer at a time,
// which goes on with what they have added to it.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "gstreamer/support.h"

namespace tare::gstreamer {

struct Property {
  // A kList has ':' between its items. A kOutput is text that cannot be set.
  enum class Type : uint8_t { kText, kPath, kList, kNumber, kSwitch, kMode, kOutput };

  const char* name;
  Type type;
  const char* help;
  const char* initial = "";
  const char* key = nullptr;  // that it overrides in a model's config
  int least = 0;
  int most = G_MAXINT;
};

// Its methods may fail, which is then an error on the bus.
class Filter {
 public:
  using Values = std::map<std::string, std::string>;  // of the properties that have been set

  explicit Filter(GstElement* element) : element_(element) {}
  virtual ~Filter() = default;

  virtual void start() = 0;
  virtual void stop() {}
  virtual void process(GstBuffer* buffer, const GstVideoInfo& info) = 0;
  virtual void on_event(GstEventType /*type*/) {}

  // From any thread.
  void set(const std::string& property, const std::string& value);
  Values values() const;
  std::string text(const std::string& property) const;  // its initial value, unless it has been set
  int number(const std::string& property) const;

 protected:
  GstElement* element() const { return element_; }
  void restore(Values values);
  void warn(std::string_view message) const;
  vision::Warn warner() const;
  GstClockTime stream_time(const GstBuffer* buffer) const;  // where a player would show it

 private:
  GstElement* element_;
  mutable std::mutex mutex_;
  Values values_;
};

struct FilterKind {
  const char* name;
  const char* type_name;
  const char* title;
  const char* category;
  const char* summary;
  const char* caps;
  std::span<const Property> properties;
  std::unique_ptr<Filter> (*make)(GstElement* element);
};

template <class T>
std::unique_ptr<Filter> make_filter(GstElement* element) {
  return std::make_unique<T>(element);
}

extern const FilterKind kInfer;
extern const FilterKind kTracker;
extern const FilterKind kAnalytics;
extern const FilterKind kOverlay;

bool register_filter(GstPlugin* plugin, const FilterKind& kind);

}  // namespace tare::gstreamer
