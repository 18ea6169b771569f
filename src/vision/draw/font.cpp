#include "vision/draw/font.h"

#include <dlfcn.h>

#include <algorithm>

#include "base/failure.h"
#include "base/units.h"

namespace tare::vision {
namespace {

constexpr const char* kPangoLibrary = "libpangoft2-1.0.so.0";
constexpr double kPangoUnits = 1024;  // in a pixel
constexpr size_t kLongestText = 512;
constexpr int kWidestText = 4096;
constexpr int kLargestLetters = 256;
constexpr int64_t kRecentBytes = kMiB;

// FreeType's FT_Bitmap, of 256 greys.
struct GreyBitmap {
  unsigned rows;
  unsigned width;
  int pitch;
  uint8_t* buffer;
  uint16_t greys = 256;
  uint8_t pixel_mode = 2;
  uint8_t palette_mode = 0;
  void* palette = nullptr;
};

void* open_pango() {
  void* library =
      dlopen(kPangoLibrary, RTLD_LAZY | RTLD_LOCAL);  // GLib's types can never be unloaded
  if (library == nullptr) fail(ErrorCode::kUnavailable, "{}; install libpangoft2-1.0-0", dlerror());
  return library;
}

}  // namespace

struct Typesetter::Pango {
  template <class Function>
  Function* find(const char* name) const {
    void* found = dlsym(library, name);
    if (found == nullptr) fail(ErrorCode::kUnavailable, "{} has no {}", kPangoLibrary, name);
    return reinterpret_cast<Function*>(found);
  }
  template <class Function, class... Args>
  auto call(const char* name, Args... arguments) const {
    return find<Function>(name)(arguments...);
  }
  std::shared_ptr<void> own(void* object, const char* release = "g_object_unref") const {
    return {object, find<void(void*)>(release)};
  }

  void* library = open_pango();
};

Typesetter::Typesetter() : pango_(std::make_shared<const Pango>()) {
  const Pango& pango = *pango_;
  const auto fonts = pango.own(pango.call<void*()>("pango_ft2_font_map_new"));
  const auto context =
      pango.own(pango.call<void*(void*)>("pango_font_map_create_context", fonts.get()));
  layout_ = pango.own(pango.call<void*(void*)>("pango_layout_new", context.get()));
  pango.call<void(void*, int)>("pango_layout_set_single_paragraph_mode", layout_.get(), 1);
}

const Lettering& Typesetter::set(std::string_view text, const std::string& family, int size) {
  const std::string line(text.substr(0, kLongestText));
  size = std::clamp(size, 1, kLargestLetters);
  const auto key = std::tuple(line, family, size);
  if (const auto found = recent_.find(key); found != recent_.end()) return found->second;

  const Pango& pango = *pango_;
  void* const layout = layout_.get();
  const auto font =
      pango.own(pango.call<void*()>("pango_font_description_new"), "pango_font_description_free");
  const auto valid = pango.own(
      pango.call<void*(const char*, ptrdiff_t)>("g_utf8_make_valid", line.c_str(), -1), "g_free");
  pango.call<void(void*, const char*)>("pango_font_description_set_family", font.get(),
                                       family.c_str());
  pango.call<void(void*, double)>("pango_font_description_set_absolute_size", font.get(),
                                  size * kPangoUnits);
  pango.call<void(void*, void*)>("pango_layout_set_font_description", layout, font.get());
  pango.call<void(void*, void*, int)>("pango_layout_set_text", layout, valid.get(), -1);

  Lettering made;
  pango.call<void(void*, int*, int*)>("pango_layout_get_pixel_size", layout, &made.width,
                                      &made.height);
  made.width = std::clamp(made.width, 1, kWidestText);
  made.height = std::clamp(made.height, 1, 2 * size + 2);
  made.coverage.resize(static_cast<size_t>(made.width) * made.height);
  GreyBitmap bitmap = {static_cast<unsigned>(made.height), static_cast<unsigned>(made.width),
                       made.width, made.coverage.data()};
  pango.call<void(GreyBitmap*, void*, int, int)>("pango_ft2_render_layout", &bitmap, layout, 0, 0);

  recent_bytes_ += std::ssize(made.coverage) + kKiB;
  if (recent_bytes_ > kRecentBytes) {
    recent_.clear();
    recent_bytes_ = std::ssize(made.coverage);
  }
  return recent_[key] = std::move(made);
}

}  // namespace tare::vision
