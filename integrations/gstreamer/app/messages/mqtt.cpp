// MQTT 5 with QoS 0, as DeepStream speaks it, on libmosquitto.
#include "gstreamer/app/messages/broker.h"

#if TARE_HAS_MOSQUITTO
#include <mosquitto.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#endif

namespace tare::gstreamer {

#if TARE_HAS_MOSQUITTO
namespace {

// The library's own queue has no limit, so it is given a message only when it has written the last.
class MqttBroker final : public Broker {
 public:
  MqttBroker(const BrokerConfig& config, const vision::Warn& warn) : Broker(config, warn) {
    if (mosquitto_pub_topic_check(config.topic.c_str()) != MOSQ_ERR_SUCCESS) {
      fail("topic: one cannot publish to '{}'", config.topic);
    }
    vision::Settings settings = read_settings();
    configure(settings.group("message-broker"));
    check(settings.status());
    settings.group("message-broker").warn_of_the_rest(warn);
    mosquitto_connect_v5_callback_set(
        client_.get(), [](mosquitto*, void* data, int reason, int, const mosquitto_property*) {
          auto& self = *static_cast<MqttBroker*>(data);
          self.is_connected_ = reason == 0;
          if (reason != 0) self.report_trouble(mosquitto_reason_string(reason));
        });
    mosquitto_publish_callback_set(client_.get(), [](mosquitto*, void* data, int) {
      auto& self = *static_cast<MqttBroker*>(data);
      self.is_writing_ = false;
      self.count_sent();
    });
    thread_ = std::thread(&MqttBroker::work, this);
  }

  ~MqttBroker() override { drain({}); }

 private:
  using Steady = std::chrono::steady_clock;
  static constexpr int64_t kEntryBytes = 64;  // that a message takes besides its text
  static constexpr int kPollMs = 100;

  void configure(vision::Group& group) {
    const auto or_null = [](const std::string& text) {
      return text.empty() ? nullptr : text.c_str();
    };
    const auto secret = [&](const char* key, const char* variable) -> std::string {
      const std::string own = group.text(key);
      return own.empty() && std::getenv(variable) != nullptr ? std::getenv(variable) : own;
    };
    mosquitto_lib_init();
    client_.reset(mosquitto_new(or_null(group.text("client-id")), true, this));
    if (!client_) fail("{}: MQTT does not allow it", group.place("client-id"));
    mosquitto_int_option(client_.get(), MOSQ_OPT_PROTOCOL_VERSION, MQTT_PROTOCOL_V5);
    if (mosquitto_username_pw_set(client_.get(), or_null(secret("username", "USER_MQTT")),
                                  or_null(secret("password", "PASSWORD_MQTT"))) !=
        MOSQ_ERR_SUCCESS) {
      fail("{}: MQTT does not allow it", group.place("username"));
    }
    keep_alive_ = group.integer("keep-alive", 60, 5, UINT16_MAX);
    const std::string file = group.path("tls-cafile");
    const std::string folder = group.path("tls-capath");
    const std::string certificate = group.path("tls-certfile");
    const std::string key = group.path("tls-keyfile");
    if (group.flag("enable-tls", !(file + folder + certificate + key).empty()) &&
        mosquitto_tls_set(client_.get(), or_null(file), or_null(folder), or_null(certificate),
                          or_null(key), nullptr) != MOSQ_ERR_SUCCESS) {
      fail(
          "{}: TLS needs this or tls-capath, both or neither of tls-certfile and tls-keyfile, and "
          "files that can be read",
          group.place("tls-cafile"));
    }
    group.ignore({"loop-timeout", "set-threaded", "share-connection"});
  }

  bool enqueue(const std::string& /*key*/, std::string payload) override {
    payload.shrink_to_fit();
    const std::lock_guard lock(mutex_);
    const int64_t bytes = std::ssize(payload) + kEntryBytes;
    if (queued_bytes_ + bytes > config_.queue_bytes) return false;
    queued_bytes_ += bytes;
    queue_.push_back(std::move(payload));
    changed_.notify_one();
    return true;
  }

  void drain(std::chrono::milliseconds longest) override {
    {
      const std::lock_guard lock(mutex_);
      stop_at_ = Steady::now() + longest;
      changed_.notify_one();
    }
    if (thread_.joinable()) thread_.join();
  }

  // Under the lock.
  bool is_done() const {
    return stop_at_ && ((queue_.empty() && !is_writing_) || Steady::now() >= *stop_at_);
  }

  void work() {
    for (std::unique_lock lock(mutex_); !is_done();) {
      lock.unlock();
      int code =
          mosquitto_connect_async(client_.get(), config_.host.c_str(), config_.port, keep_alive_);
      if (code == MOSQ_ERR_SUCCESS) code = converse();
      if (code == MOSQ_ERR_SUCCESS) return;
      report_trouble(mosquitto_strerror(code));
      is_connected_ = false;
      if (std::exchange(is_writing_, false)) count_dropped();
      lock.lock();
      changed_.wait_for(lock, std::chrono::seconds(1), [this] { return is_done(); });
    }
  }

  // Until the connection fails, or it is time to stop.
  int converse() {
    for (int code = MOSQ_ERR_SUCCESS;;) {
      const bool can_publish = is_connected_ && !is_writing_;
      std::optional<std::string> payload;
      {
        std::unique_lock lock(mutex_);
        if (can_publish) {
          changed_.wait_for(lock, std::chrono::milliseconds(kPollMs),
                            [this] { return !queue_.empty() || stop_at_; });
        }
        if (is_done()) break;
        if (can_publish && !queue_.empty()) payload = queue_.front();
      }
      // First, since this is what finds that the broker has gone.
      code = mosquitto_loop(client_.get(), can_publish ? 0 : kPollMs, 1);
      if (code == MOSQ_ERR_SUCCESS && payload) code = publish(*payload);
      if (code != MOSQ_ERR_SUCCESS) return code;
    }
    mosquitto_disconnect(client_.get());
    return MOSQ_ERR_SUCCESS;
  }

  int publish(const std::string& payload) {
    {
      const std::lock_guard lock(mutex_);
      queued_bytes_ -= std::ssize(payload) + kEntryBytes;
      queue_.pop_front();
    }
    is_writing_ = true;
    return mosquitto_publish(client_.get(), nullptr, config_.topic.c_str(),
                             static_cast<int>(payload.size()), payload.data(), 0, false);
  }

  std::unique_ptr<mosquitto, void (*)(mosquitto*)> client_ = {nullptr, mosquitto_destroy};
  int keep_alive_ = 0;
  bool is_connected_ = false;  // these two are the thread's own
  bool is_writing_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> queue_;
  int64_t queued_bytes_ = 0;
  std::optional<Steady::time_point> stop_at_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Broker> connect_mqtt(const BrokerConfig& config, const vision::Warn& warn) {
  return std::make_unique<MqttBroker>(config, warn);
}
#else
std::unique_ptr<Broker> connect_mqtt(const BrokerConfig&, const vision::Warn&) { return nullptr; }
#endif

}  // namespace tare::gstreamer
