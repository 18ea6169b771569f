#include "gstreamer/app/messages/broker.h"

#include "gstreamer/support.h"

namespace tare::gstreamer {

std::unique_ptr<Broker> Broker::connect(const BrokerConfig& config, const vision::Warn& warn) {
  const bool is_mqtt = config.protocol == BrokerConfig::Protocol::kMqtt;
  std::unique_ptr<Broker> broker = (is_mqtt ? connect_mqtt : connect_kafka)(config, warn);
  if (!broker) {
    fail(ErrorCode::kUnavailable, "this tare was built without {0}; build it where {0}-dev is",
         is_mqtt ? "libmosquitto" : "librdkafka");
  }
  return broker;
}

// librdkafka keeps a header with each message, and copies those that it is sending.
int64_t Broker::memory_bytes(const BrokerConfig& config) {
  const int64_t tls = config.settings.empty() ? 0 : 3 * kMiB;
  return config.protocol == BrokerConfig::Protocol::kMqtt ? tls + config.queue_bytes + 256 * kKiB
                                                          : tls + 3 * config.queue_bytes + 2 * kMiB;
}

void Broker::send(const std::string& key, std::string payload) {
  ++offered_;
  if (enqueue(key, std::move(payload))) return;
  count_dropped();
  if (const auto now = std::chrono::steady_clock::now(); now >= next_warning_) {
    next_warning_ = now + std::chrono::minutes(1);
    warn_(fmt::format("{}: its queue of {} is full, so messages are dropped: {} so far",
                      config_.name, size_to_text(config_.queue_bytes), dropped()));
  }
}

void Broker::finish() {
  drain(std::chrono::seconds(is_troubled_ ? 1 : 5));
  dropped_ = offered_ - sent_;
  if (dropped_ == 0) return;
  warn_(fmt::format("{}: {} of {} messages were dropped", config_.name, dropped(), offered_));
}

void Broker::count_sent() {
  ++sent_;
  if (is_troubled_.exchange(false)) {
    warn_(fmt::format("{}: the broker takes messages again", config_.name));
  }
}

void Broker::count_dropped() { ++dropped_; }

void Broker::report_trouble(std::string_view what) {
  if (is_troubled_.exchange(true)) return;
  warn_(fmt::format("{}: the broker at {}:{} takes no messages, and will be tried again: {}",
                    config_.name, config_.host, config_.port, what));
}

// The reader's own message would quote the line that it cannot read, which may hold a password.
vision::Settings Broker::read_settings() const {
  const std::string& path = config_.settings;
  const std::string text = path.empty() ? "" : checked(vision::read_text(path));
  const bool is_blank = text.find_first_not_of(" \t\n") == text.npos;
  Result<vision::Settings> settings =
      vision::Settings::parse(is_blank ? "[message-broker]" : text, path);
  if (!settings) fail("{} must have [message-broker], and then lines of key=value", path);
  settings->group("message-broker");
  return *std::move(settings);
}

}  // namespace tare::gstreamer
