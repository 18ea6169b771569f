// Owning GStreamer's objects, and seeing its buffers as frames.
#pragma once

#include <gst/video/video.h>

#include <memory>

#include "gstreamer/errors.h"
#include "tare/stored_engine.h"
#include "tare/vision.h"

// What a Frame can be a view of.
#define TARE_VIDEO_CAPS                                                                         \
  "video/x-raw, format={NV12, I420, RGBA, RGB, RGBx, BGRA, BGR, BGRx, NV21, YV12, Y42B, Y444, " \
  "YUY2, UYVY}, width=[1, 16384], height=[1, 16384]"

// And what it can in the memory of GStreamer's own CUDA elements.
#define TARE_CUDA_CAPS                                                                            \
  "video/x-raw(memory:CUDAMemory), format={NV12, I420, RGBA, RGB, RGBx, BGRA, BGR, BGRx, Y444}, " \
  "width=[1, 16384], height=[1, 16384]"

namespace tare::gstreamer {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;

struct Release {
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstBufferPool* pool) const {
    gst_buffer_pool_set_active(pool, FALSE);
    gst_object_unref(pool);
  }
  void operator()(GstBus* bus) const { gst_object_unref(bus); }
  void operator()(GstCaps* caps) const { gst_caps_unref(caps); }
  void operator()(GstElement* element) const { gst_object_unref(element); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstPad* pad) const { gst_object_unref(pad); }
  void operator()(GstSample* sample) const { gst_sample_unref(sample); }
  void operator()(GstVideoConverter* converter) const { gst_video_converter_free(converter); }
  void operator()(GError* error) const { g_error_free(error); }
  void operator()(char* text) const { g_free(text); }
  void operator()(char** texts) const { g_strfreev(texts); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

Frame frame_of(const GstVideoFrame& video);

// It takes no reference, so a buffer that was writable stays so. The buffer must outlive it.
class MappedFrame {
 public:
  // A frame in CUDA memory is copied to the host's, unless it `may_stay_on_gpu`.
  MappedFrame(GstVideoInfo info, GstBuffer* buffer, GstMapFlags access,
              bool may_stay_on_gpu = false);
  MappedFrame(const MappedFrame&) = delete;
  MappedFrame& operator=(const MappedFrame&) = delete;
  ~MappedFrame() { gst_video_frame_unmap(&video_); }

  const GstVideoFrame& video() const { return video_; }
  Frame frame() const;

 private:
  GstVideoFrame video_ = {};
  bool is_on_gpu_;
};

}  // namespace tare::gstreamer
