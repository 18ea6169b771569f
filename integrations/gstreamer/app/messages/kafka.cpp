// A Kafka producer on librdkafka, which has the queue and the threads.
#include "gstreamer/app/messages/broker.h"
#include "gstreamer/support.h"

#if TARE_HAS_RDKAFKA
#include <librdkafka/rdkafka.h>

#include <thread>
#endif

namespace tare::gstreamer {

#if TARE_HAS_RDKAFKA
namespace {

class KafkaBroker final : public Broker {
 public:
  KafkaBroker(const BrokerConfig& config, const vision::Warn& warn) : Broker(config, warn) {
    constexpr int64_t kHeaderBytes = 256;  // that the library keeps with a message
    set("bootstrap.servers", fmt::format("{}:{}", config.host, config.port));
    set("reconnect.backoff.max.ms", "2000");
    vision::Settings settings = read_settings();
    configure(settings.group("message-broker"));
    set("queue.buffering.max.kbytes", std::to_string(config.queue_bytes / kKiB));
    set("queue.buffering.max.messages", std::to_string(config.queue_bytes / kHeaderBytes));

    rd_kafka_conf_set_opaque(settings_.get(), this);
    // Its log can repeat the settings, and all that matters comes to the other two as well.
    rd_kafka_conf_set_log_cb(settings_.get(),
                             [](const rd_kafka_t*, int, const char*, const char*) {});
    rd_kafka_conf_set_error_cb(settings_.get(), [](rd_kafka_t*, int code, const char*, void* self) {
      static_cast<KafkaBroker*>(self)->report(static_cast<rd_kafka_resp_err_t>(code));
    });
    rd_kafka_conf_set_dr_msg_cb(settings_.get(),
                                [](rd_kafka_t*, const rd_kafka_message_t* message, void* data) {
                                  auto& self = *static_cast<KafkaBroker*>(data);
                                  if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR)
                                    return self.count_sent();
                                  self.count_dropped();
                                  self.report(message->err);
                                });
    std::array<char, 512> why = {};
    producer_.reset(rd_kafka_new(RD_KAFKA_PRODUCER, settings_.get(), why.data(), why.size()));
    if (!producer_) fail("librdkafka refuses its settings: {}", why.data());
    static_cast<void>(settings_.release());  // the producer has them now
    thread_ = std::thread([this] {
      while (!is_stopping_) rd_kafka_poll(producer_.get(), 100);
    });
  }

  ~KafkaBroker() override { drain({}); }

 private:
  void report(rd_kafka_resp_err_t code) { report_trouble(rd_kafka_err2str(code)); }

  // No message has the value, which may be a password, nor a key that may be the rest of one.
  void set(const std::string& key, const std::string& value, std::string_view place = "") {
    const rd_kafka_conf_res_t result =
        rd_kafka_conf_set(settings_.get(), key.c_str(), value.c_str(), nullptr, 0);
    if (result == RD_KAFKA_CONF_UNKNOWN) fail("{}: librdkafka has no such setting", place);
    if (result != RD_KAFKA_CONF_OK) fail("{}: librdkafka refuses this value of {}", place, key);
  }

  void configure(vision::Group& group) {
    for (const char* list : {"proto-cfg", "producer-proto-cfg"}) {
      int number = 0;
      for (const std::string& setting : group.texts(list)) {
        const std::string place = fmt::format("{}, item {}", group.place(list), ++number);
        if (setting.empty()) continue;
        const Owned<char*> pair(g_strsplit(setting.c_str(), "=", 2));
        if (pair.get()[1] == nullptr) fail("{}: expected key=value", place);
        set(g_strstrip(pair.get()[0]), g_strstrip(pair.get()[1]), place);
      }
    }
    const std::string key = group.text("partition-key");
    if (!key.empty() && key != "sensor.id" && key != "sensorId") {
      warn_(fmt::format("{}: a message's key is always its sensor's id",
                        group.place("partition-key")));
    }
    group.ignore({"consumer-proto-cfg", "consumer-group-id", "share-connection"});
    group.warn_of_the_rest(warn_);
  }

  bool enqueue(const std::string& key, std::string payload) override {
    return rd_kafka_producev(producer_.get(), RD_KAFKA_VTYPE_TOPIC, config_.topic.c_str(),
                             RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_KEY,
                             key.data(), key.size(), RD_KAFKA_VTYPE_VALUE, payload.data(),
                             payload.size(), RD_KAFKA_VTYPE_END) == RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  void drain(std::chrono::milliseconds longest) override {
    if (is_stopping_.exchange(true)) return;
    thread_.join();
    rd_kafka_flush(producer_.get(), static_cast<int>(longest.count()));
    producer_.reset();
  }

  std::unique_ptr<rd_kafka_conf_t, void (*)(rd_kafka_conf_t*)> settings_ = {rd_kafka_conf_new(),
                                                                            rd_kafka_conf_destroy};
  std::unique_ptr<rd_kafka_t, void (*)(rd_kafka_t*)> producer_ = {nullptr, rd_kafka_destroy};
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Broker> connect_kafka(const BrokerConfig& config, const vision::Warn& warn) {
  return std::make_unique<KafkaBroker>(config, warn);
}
#else
std::unique_ptr<Broker> connect_kafka(const BrokerConfig&, const vision::Warn&) { return nullptr; }
#endif

}  // namespace tare::gstreamer
