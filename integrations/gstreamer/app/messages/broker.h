// A connection to a message broker. It never makes its caller wait: while the broker is down or
// slow, messages fill a queue of a fixed size, and then are dropped and counted.
#pragma once

#include <atomic>
#include <chrono>

#include "gstreamer/app/config/config.h"

namespace tare::gstreamer {

class Broker {
 public:
  // Warnings may come from any thread.
  static std::unique_ptr<Broker> connect(const BrokerConfig& config, const vision::Warn& warn);
  static int64_t memory_bytes(const BrokerConfig& config);
  virtual ~Broker() = default;

  // Messages with one key keep their order.
  void send(const std::string& key, std::string payload);
  // Gives the queue a last chance. What is left of it counts as dropped.
  void finish();

  const BrokerConfig& config() const { return config_; }
  int64_t sent() const { return sent_; }
  int64_t dropped() const { return dropped_; }

 protected:
  Broker(BrokerConfig config, vision::Warn warn)
      : config_(std::move(config)), warn_(std::move(warn)) {}

  // False if there is no room.
  virtual bool enqueue(const std::string& key, std::string payload) = 0;
  virtual void drain(std::chrono::milliseconds longest) = 0;

  void count_sent();
  void count_dropped();
  void report_trouble(std::string_view what);  // once, until a message gets through

  // The [message-broker] group of msg-broker-config, which may be empty.
  vision::Settings read_settings() const;

  BrokerConfig config_;
  vision::Warn warn_;

 private:
  int64_t offered_ = 0;
  std::atomic<int64_t> sent_ = 0;
  std::atomic<int64_t> dropped_ = 0;
  std::atomic<bool> is_troubled_ = false;
  std::chrono::steady_clock::time_point next_warning_;
};

// Null in a build without the library.
std::unique_ptr<Broker> connect_kafka(const BrokerConfig& config, const vision::Warn& warn);
std::unique_ptr<Broker> connect_mqtt(const BrokerConfig& config, const vision::Warn& warn);

}  // namespace tare::gstreamer
