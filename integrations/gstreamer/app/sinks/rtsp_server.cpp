#include "gstreamer/app/sinks/rtsp_server.h"

#if TARE_HAS_RTSP_SERVER
#include <gst/app/gstappsrc.h>
#include <gst/rtsp-server/rtsp-server.h>

#include <mutex>
#include <thread>
#endif

namespace tare::gstreamer {
namespace {

// A second of the stream may wait for the clients.
int64_t backlog_bytes(const SinkConfig& config) { return config.bitrate / 8; }

#if TARE_HAS_RTSP_SERVER

constexpr int kMostClients = 16;
constexpr int kFirstDynamicPort = 49152;

// In the order of SinkConfig::Codec.
constexpr std::array kPayloaders = {"rtph264pay config-interval=-1",
                                    "rtph265pay config-interval=-1",
                                    "rtpmp4vpay config-interval=1"};

class GstServer final : public RtspServer {
 public:
  explicit GstServer(SinkConfig config)
      : config_(std::move(config)),
        address_(config_.address.empty() ? "127.0.0.1" : config_.address) {
    if (g_hostname_is_ip_address(address_.c_str()) == FALSE) {
      fail("rtsp-address: '{}' is not an IP address, such as 0.0.0.0", address_);
    }
    gst_rtsp_server_set_address(server_, address_.c_str());
    gst_rtsp_server_set_service(server_, std::to_string(config_.port).c_str());
    GstRTSPSessionPool* sessions = gst_rtsp_server_get_session_pool(server_);
    gst_rtsp_session_pool_set_max_sessions(sessions, kMostClients);
    // A client that vanishes leaves its session behind.
    const auto expire = +[](void* pool) -> gboolean {
      gst_rtsp_session_pool_cleanup(static_cast<GstRTSPSessionPool*>(pool));
      return G_SOURCE_CONTINUE;
    };
    GSource* timer = g_timeout_source_new_seconds(2);
    g_source_set_callback(timer, expire, sessions, g_object_unref);
    attach(timer);
    GstRTSPMountPoints* mounts = gst_rtsp_server_get_mount_points(server_);
    gst_rtsp_mount_points_add_factory(mounts, "/ds-test", make_factory());
    g_object_unref(mounts);
  }

  ~GstServer() override {
    if (thread_.joinable()) {
      GSource* idle = g_idle_source_new();
      const auto quit = +[](void* loop) -> gboolean {
        g_main_loop_quit(static_cast<GMainLoop*>(loop));
        return G_SOURCE_REMOVE;
      };
      g_source_set_callback(idle, quit, loop_, nullptr);
      attach(idle);
      thread_.join();
    }
    const auto remove = [](GstRTSPServer*, GstRTSPClient*, void*) {
      return GST_RTSP_FILTER_REMOVE;
    };
    gst_rtsp_server_client_filter(server_, remove, nullptr);
    g_main_loop_unref(loop_);
    g_main_context_unref(context_);
    g_object_unref(server_);
  }

  void listen() override {
    GError* raised = nullptr;
    GSource* listener = gst_rtsp_server_create_source(server_, nullptr, &raised);
    const Owned<GError> error(raised);
    if (listener == nullptr) {
      fail(ErrorCode::kSystem, "cannot listen on port {} of {}: {}", config_.port, address_,
           error ? error->message : "it is refused");
    }
    attach(listener);
    thread_ = std::thread(g_main_loop_run, loop_);
    const bool is_v6 = address_.find(':') != std::string::npos;
    fmt::print(stderr, "{}: serving rtsp://{}:{}/ds-test{}\n", config_.name,
               is_v6 ? "[" + address_ + "]" : address_, gst_rtsp_server_get_bound_port(server_),
               config_.address.empty()
                   ? " on loopback, to this machine only. rtsp-address=0.0.0.0 serves everyone."
                   : ", with no password.");
  }

  bool push(GstSample* encoded) override {
    const std::lock_guard lock(feed_->mutex);
    if (!feed_->source) return false;
    GstAppSrc* source = GST_APP_SRC(feed_->source.get());
    GstBuffer* frame = gst_sample_get_buffer(encoded);
    if (!GST_BUFFER_FLAG_IS_SET(frame, GST_BUFFER_FLAG_DELTA_UNIT)) feed_->awaits_key = false;
    feed_->awaits_key |= gst_app_src_get_current_level_bytes(source) > backlog_bytes(config_);
    if (!feed_->awaits_key) {
      frame = gst_buffer_copy(frame);
      frame->pts = frame->dts = GST_CLOCK_TIME_NONE;  // the stream has a clock of its own
      gst_app_src_set_caps(source, gst_sample_get_caps(encoded));
      gst_app_src_push_buffer(source, frame);
    }
    return std::exchange(feed_->wants_key, false);
  }

 private:
  // The server's threads share this, and may outlive the server.
  struct Feed {
    std::mutex mutex;
    Owned<GstElement> source;  // of the clients' pipeline, while there is one
    GstRTSPMedia* media = nullptr;
    bool awaits_key = true;
    bool wants_key = false;
  };
  using SharedFeed = std::shared_ptr<Feed>;

  static void connect(void* object, const char* signal, GCallback callback,
                      const SharedFeed& feed) {
    const auto release = [](void* held, GClosure*) { delete static_cast<SharedFeed*>(held); };
    g_signal_connect_data(object, signal, callback, new SharedFeed(feed), release, {});
  }

  static void on_first_client(GstRTSPMediaFactory*, GstRTSPMedia* media, SharedFeed* held) {
    connect(media, "unprepared", G_CALLBACK(on_no_client), *held);
    const Owned<GstElement> pipeline(gst_rtsp_media_get_element(media));
    Feed& feed = **held;
    const std::lock_guard lock(feed.mutex);
    feed.source.reset(gst_bin_get_by_name(GST_BIN(pipeline.get()), "tare-source"));
    feed.media = media;
    feed.awaits_key = feed.wants_key = true;
  }

  static void on_no_client(GstRTSPMedia* media, SharedFeed* held) {
    const std::lock_guard lock((*held)->mutex);
    if ((*held)->media == media) (*held)->source.reset();
  }

  GstRTSPMediaFactory* make_factory() const {
    GstRTSPMediaFactory* factory = gst_rtsp_media_factory_new();
    gst_rtsp_media_factory_set_launch(
        factory, fmt::format("( appsrc name=tare-source is-live=true do-timestamp=true format=time "
                             "! {} name=pay0 pt=96 )",
                             kPayloaders[static_cast<int>(config_.codec)])
                     .c_str());
    gst_rtsp_media_factory_set_shared(factory, TRUE);
    // Clients share a pipeline only if this gives them one key, whatever name they call us by.
    GST_RTSP_MEDIA_FACTORY_GET_CLASS(factory)->gen_key = [](auto*, auto*) {
      return g_strdup("one");
    };
    gst_rtsp_media_factory_set_protocols(
        factory,
        static_cast<GstRTSPLowerTrans>(GST_RTSP_LOWER_TRANS_UDP | GST_RTSP_LOWER_TRANS_TCP));
    if (address_ != "0.0.0.0" && address_ != "::") {  // RTP's sockets keep to the address too
      GstRTSPAddressPool* pool = gst_rtsp_address_pool_new();
      gst_rtsp_address_pool_add_range(pool, address_.c_str(), address_.c_str(), kFirstDynamicPort,
                                      UINT16_MAX, 0);
      gst_rtsp_media_factory_set_address_pool(factory, pool);
      g_object_unref(pool);
    }
    connect(factory, "media-configure", G_CALLBACK(on_first_client), feed_);
    return factory;
  }

  void attach(GSource* source) {
    g_source_attach(source, context_);
    g_source_unref(source);
  }

  SinkConfig config_;
  std::string address_;
  SharedFeed feed_ = std::make_shared<Feed>();
  GstRTSPServer* server_ = gst_rtsp_server_new();
  GMainContext* context_ = g_main_context_new();
  GMainLoop* loop_ = g_main_loop_new(context_, FALSE);
  std::thread thread_;
};

#endif

}  // namespace

std::unique_ptr<RtspServer> RtspServer::make([[maybe_unused]] const SinkConfig& config) {
#if TARE_HAS_RTSP_SERVER
  return std::make_unique<GstServer>(config);
#else
  fail(ErrorCode::kUnavailable,
       "this tare was built without gst-rtsp-server; build it where libgstrtspserver-1.0-dev is");
#endif
}

int64_t RtspServer::memory_bytes(const SinkConfig& config) {
  return 3 * kMiB + 2 * backlog_bytes(config);
}

}  // namespace tare::gstreamer
