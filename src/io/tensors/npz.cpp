#include "io/tensors/npz.h"

#include "base/failure.h"

#ifdef TARE_HAS_MINIZIP
#include <minizip/unzip.h>

#include <array>
#include <vector>

#include "base/temporary_path.h"
#include "base/units.h"

namespace tare {
namespace {

constexpr size_t kMostArrays = 256;
constexpr int64_t kMostUnpackedBytes = 64 * kGiB;

Npy unpack_current(unzFile archive, int64_t stated_bytes) {
  if (stated_bytes < 0 || stated_bytes > kMostUnpackedBytes)
    fail("it is over the limit of {}", size_text(kMostUnpackedBytes));
  if (unzOpenCurrentFile(archive) != UNZ_OK) fail("it is damaged, or packed in an unknown way");
  const TemporaryPath temporary;
  NewFile copy(temporary.path());
  std::vector<std::byte> buffer(256 * kKiB);
  int count = 0;
  while ((count = unzReadCurrentFile(archive, buffer.data(), buffer.size())) > 0) {
    copy.write(std::span(buffer).first(count));
  }
  if (count < 0 || unzCloseCurrentFile(archive) != UNZ_OK) fail("it is damaged");
  copy.commit();
  return open_npy(std::make_shared<const File>(temporary.path()));
}

}  // namespace

std::map<std::string, Npy> open_npz(const std::string& path) {
  const File readable(path);
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen64(path.c_str()), unzClose);
  if (!archive) fail("{} is no .npz file, or is cut short", path);
  std::map<std::string, Npy> arrays;
  for (int status = unzGoToFirstFile(archive.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(archive.get())) {
    unz_file_info64 entry = {};
    std::array<char, 1024> text = {};
    if (status != UNZ_OK ||
        unzGetCurrentFileInfo64(archive.get(), &entry, text.data(), text.size() - 1, nullptr, 0,
                                nullptr, 0) != UNZ_OK) {
      fail("{} is damaged", path);
    }
    if (arrays.size() == kMostArrays) fail("{} has over {} arrays", path, kMostArrays);
    std::string name = text.data();
    if (name.ends_with(".npy")) name.resize(name.rfind('.'));
    arrays[name] = at_place(fmt::format("{}, array '{}'", path, name), [&] {
      return unpack_current(archive.get(), static_cast<int64_t>(entry.uncompressed_size));
    });
  }
  return arrays;
}

}  // namespace tare
#else
namespace tare {

std::map<std::string, Npy> open_npz(const std::string& path) {
  fail(ErrorCode::kUnsupported, "{}: tare was built without minizip, which reads .npz files", path);
}

}  // namespace tare
#endif
