// A config's [sinkN].
#include <charconv>

#include "gstreamer/app/config/config.h"
#include "gstreamer/support.h"

namespace tare::gstreamer {
namespace {

constexpr int kLastPort = 65535;

// A connection string may hold a key, so no message repeats it.
void read_address(vision::Group& group, BrokerConfig& broker) {
  constexpr const char* kKey = "msg-broker-conn-str";
  std::vector<std::string> parts = group.texts(kKey);
  parts.resize(3);
  broker.host = parts[0];
  const char* end = parts[1].data() + parts[1].size();
  if (std::from_chars(parts[1].data(), end, broker.port).ptr != end || broker.port < 1 ||
      broker.port > kLastPort || broker.host.empty() ||
      broker.host.find('@') != std::string::npos) {
    group.refuse(kKey, "expected host;port");
  }
  broker.topic = group.has("topic") ? group.text("topic") : parts[2];
  if (broker.topic.empty()) group.refuse("topic", "a broker's sink needs one");
}

std::string read_broker(vision::Group& group, vision::Group* converter, AppConfig& config) {
  const std::string library = group.text("msg-broker-proto-lib");
  if (library.empty()) group.refuse("msg-broker-proto-lib", "it says which protocol to use");
  const std::string name = library.substr(library.rfind('/') + 1);
  const bool is_mqtt = name.find("mqtt") != name.npos;
  if (!is_mqtt && name.find("kafka") == name.npos) return "with " + name;

  // One [message-converter] may make the payloads for several sinks.
  const bool is_shared = converter != nullptr && converter->flag("enable") &&
                         group.flag("disable-msgconv", !group.has("msg-conv-payload-type"));
  vision::Group& payloads = is_shared ? *converter : group;
  const int type = payloads.integer("msg-conv-payload-type", 0);
  if (type > 1) return fmt::format("with payloads of type {}", type);

  BrokerConfig& broker = config.brokers.emplace_back(BrokerConfig{
      .name = group.name(),
      .protocol = is_mqtt ? BrokerConfig::Protocol::kMqtt : BrokerConfig::Protocol::kKafka,
      .settings = group.path("msg-broker-config"),
      .sensors = payloads.path("msg-conv-config"),
      .per_object = type == 0,
      .interval = payloads.integer("msg-conv-frame-interval", 30, 1),
      .queue_bytes = group.size("queue-size").value_or(kMiB)});
  if (broker.queue_bytes < 16 * kKiB || broker.queue_bytes > 1024 * kMiB) {
    group.refuse("queue-size", "it must be from 16KiB to 1GiB");
  }
  read_address(group, broker);
  group.ignore({"msg-conv-msg2p-new-api", "msg-conv-comp-id", "msg-broker-comp-id", "new-api",
                "disable-msgconv", "multiple-payloads", "sleep-time", "sync", "source-id", "qos"});
  if (is_shared) group.ignore_starting({"msg-conv-"});
  return "";
}

}  // namespace

std::string read_sink(vision::Group& group, vision::Group* converter, AppConfig& config) {
  enum Type : uint8_t { kFake = 1, kWindow, kFile, kRtsp, kScreen, kBroker };
  const int type = group.integer("type", kFake, kFake);
  if (type == kBroker) return read_broker(group, converter, config);
  if (type > kBroker) return fmt::format("of type {}", type);
  using Kind = SinkConfig::Kind;
  constexpr std::array kKinds = {Kind::kFake, Kind::kDisplay, Kind::kFile, Kind::kRtsp,
                                 Kind::kDisplay};
  const SinkConfig& sink = config.sinks.emplace_back(
      SinkConfig{.name = group.name(),
                 .kind = kKinds[type - 1],
                 .sync = group.flag("sync", type != kFake && type != kFile),
                 .source = group.integer("source-id", 0),
                 .file = group.path("output-file"),
                 .matroska = group.integer("container", 1, 1, 2) == 2,
                 .codec = static_cast<SinkConfig::Codec>(group.integer("codec", 1, 1, 3) - 1),
                 .software = group.flag("enc-type"),
                 .bitrate = group.integer("bitrate", 4'000'000, 1000, 2'000'000'000),
                 .key_interval = group.integer("iframeinterval", 30),
                 .address = group.text("rtsp-address"),
                 .port = group.integer("rtsp-port", 8554, 0, kLastPort)});
  if (type == kFile && sink.file.empty()) group.refuse("output-file", "a file sink needs one");
  group.ignore({"conn-id", "display-id", "height", "offset-x", "offset-y", "overlay-id", "plane-id",
                "profile", "qos", "udp-buffer-size", "udp-port", "width"});
  return "";
}

}  // namespace tare::gstreamer
