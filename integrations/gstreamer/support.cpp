#include "gstreamer/support.h"

#include "base/failure.h"

namespace tare::gstreamer {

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

MappedFrame::MappedFrame(GstVideoInfo info, GstBuffer* buffer, GstMapFlags access) {
  const auto flags = static_cast<GstMapFlags>(int{access} | int{GST_VIDEO_FRAME_MAP_FLAG_NO_REF});
  if (gst_video_frame_map(&video_, &info, buffer, flags) == 0) {
    fail("a buffer of {} bytes does not hold the {}x{} frame that its caps promise",
         gst_buffer_get_size(buffer), info.width, info.height);
  }
}

}  // namespace tare::gstreamer
