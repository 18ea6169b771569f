#include "gstreamer/support.h"

#include <dlfcn.h>

namespace tare::gstreamer {
namespace {

// GStreamer's CUDA library has no stable API, and so is not linked. A map with this flag gives the
// address on the device.
constexpr int kMapCuda = GST_MAP_FLAG_LAST << 1;

bool is_cuda(GstBuffer* buffer) {
  return gst_buffer_n_memory(buffer) == 1 &&
         gst_memory_is_type(gst_buffer_peek_memory(buffer, 0), "gst.cuda.memory") != FALSE;
}

// From GStreamer 1.24 a buffer may be handed on while the GPU still writes it.
void wait_for_writers(GstBuffer* buffer) {
  static const auto wait = [] {
    void* library = dlopen("libgstcuda-1.0.so.0", RTLD_LAZY | RTLD_NOLOAD);
    return reinterpret_cast<void (*)(GstMemory*)>(
        library == nullptr ? nullptr : dlsym(library, "gst_cuda_memory_sync"));
  }();
  if (wait != nullptr) wait(gst_buffer_peek_memory(buffer, 0));
}

}  // namespace

Frame frame_of(const GstVideoFrame& video) {
  const GstVideoInfo& info = video.info;
  Frame frame = {info.width, info.height};
  for (int c = 0; c < 3; ++c) {
    frame.components[c] = {.data = GST_VIDEO_FRAME_COMP_DATA(&video, c),
                           .stride = GST_VIDEO_FRAME_COMP_STRIDE(&video, c),
                           .step = GST_VIDEO_FRAME_COMP_PSTRIDE(&video, c),
                           .shift_x = static_cast<int>(info.finfo->w_sub[c]),
                           .shift_y = static_cast<int>(info.finfo->h_sub[c]),
                           .plane = static_cast<int>(info.finfo->plane[c])};
  }
  if (!GST_VIDEO_INFO_IS_YUV(&info)) return frame;
  frame.yuv = {.full_range = info.colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255};
  double red = 0;
  double blue = 0;
  if (gst_video_color_matrix_get_Kr_Kb(info.colorimetry.matrix, &red, &blue) != 0) {
    frame.yuv->red = static_cast<float>(red);
    frame.yuv->blue = static_cast<float>(blue);
  }
  return frame;
}

MappedFrame::MappedFrame(GstVideoInfo info, GstBuffer* buffer, GstMapFlags access,
                         bool may_stay_on_gpu)
    : is_on_gpu_(may_stay_on_gpu && is_cuda(buffer)) {
  const auto flags = static_cast<GstMapFlags>(int{access} | int{GST_VIDEO_FRAME_MAP_FLAG_NO_REF} |
                                              (is_on_gpu_ ? kMapCuda : 0));
  if (gst_video_frame_map(&video_, &info, buffer, flags) == 0) {
    fail("a buffer of {} bytes does not hold the {}x{} frame that its caps promise",
         gst_buffer_get_size(buffer), info.width, info.height);
  }
  if (is_on_gpu_) wait_for_writers(buffer);
}

Frame MappedFrame::frame() const {
  Frame view = frame_of(video_);
  if (is_on_gpu_) view.memory = Device::kCuda;
  return view;
}

}  // namespace tare::gstreamer
