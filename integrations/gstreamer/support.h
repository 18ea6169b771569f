// Owning GStreamer's objects, and seeing its buffers as frames.
#pragma once

#include <gst/video/video.h>

#include <memory>

#include "io/pictures/frame.h"

// What a Frame can be a view of.
#define TARE_VIDEO_CAPS                                                                         \
  "video/x-raw, format={NV12, I420, RGBA, RGB, RGBx, BGRA, BGR, BGRx, NV21, YV12, Y42B, Y444, " \
  "YUY2, UYVY}, width=[1, 16384], height=[1, 16384]"

namespace tare::gstreamer {

struct Release {
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstBus* bus) const { gst_object_unref(bus); }
  void operator()(GstCaps* caps) const { gst_caps_unref(caps); }
  void operator()(GstElement* element) const { gst_object_unref(element); }
  void operator()(GstMessage* message) const { gst_message_unref(message); }
  void operator()(GstSample* sample) const { gst_sample_unref(sample); }
  void operator()(GstVideoConverter* converter) const { gst_video_converter_free(converter); }
  void operator()(GError* error) const { g_error_free(error); }
  void operator()(char* text) const { g_free(text); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

Frame frame_of(const GstVideoFrame& video);

// It takes no reference, so a buffer that was writable stays so. The buffer must outlive it.
class MappedFrame {
 public:
  MappedFrame(GstVideoInfo info, GstBuffer* buffer, GstMapFlags access);
  MappedFrame(const MappedFrame&) = delete;
  MappedFrame& operator=(const MappedFrame&) = delete;
  ~MappedFrame() { gst_video_frame_unmap(&video_); }

  const GstVideoFrame& video() const { return video_; }

 private:
  GstVideoFrame video_ = {};
};

}  // namespace tare::gstreamer
