// The three ways in which a config names its sources.
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "gstreamer/app/config/config.h"
#include "gstreamer/support.h"

namespace tare::gstreamer {
namespace {

constexpr size_t kLongestRow = 4096;

void add_source(vision::Group& group, SourceConfig source, AppConfig& config) {
  if (std::ssize(config.sources) == kMaxSources) {
    return group.refuse("enable", fmt::format("the limit is {} sources", kMaxSources));
  }
  source.id = static_cast<int>(config.sources.size());
  if (source.sensor.empty()) source.sensor = std::to_string(source.id);
  config.sources.push_back(std::move(source));
}

// DeepStream takes what follows "file://" as a path, which may be relative. A true URI has escapes
// such as %20.
void add_uri(vision::Group& group, SourceConfig source, const std::string& uri, AppConfig& config) {
  constexpr std::string_view kFile = "file://";
  if (uri.starts_with(kFile) || uri.find("://") == uri.npos) {
    const std::string path = uri.substr(uri.starts_with(kFile) ? kFile.size() : 0);
    if (path.empty()) group.refuse("uri", "this type of source needs one");
    source.file = group.resolve(path);
    const Owned<char> unescaped(g_uri_unescape_string(path.c_str(), nullptr));
    if (unescaped && access(source.file.c_str(), F_OK) != 0) {
      source.file = group.resolve(unescaped.get());
    }
  } else {
    source.uri = uri;
  }
  add_source(group, std::move(source), config);
}

// What any kind of source may have.
SourceConfig source_in(vision::Group& group) {
  constexpr int kTcp = 4;
  group.ignore({"camera-id", "cudadec-memtype", "num-extra-surfaces"});
  return {.width = group.integer("camera-width", 0, 0, vision::kMaxSide),
          .height = group.integer("camera-height", 0, 0, vision::kMaxSide),
          .rate = group.integer("camera-fps-n", 0),
          .rate_divisor = group.integer("camera-fps-d", 1, 1),
          .latency_ms = group.integer("latency", 100),
          .tcp_only = group.integer("select-rtp-protocol", 0) == kTcp,
          .reconnect_seconds = group.integer("rtsp-reconnect-interval-sec", 0, -1),
          .reconnect_attempts = group.integer("rtsp-reconnect-attempts", -1, -1),
          .keep_one_in = std::max(group.integer("drop-frame-interval", 0), 1)};
}

// A separator between quotation marks belongs to its cell.
std::vector<std::string> cells_in(const char* row, char separator) {
  const std::string pattern = std::string(1, separator) + R"((?=(?:[^"]*"[^"]*")*[^"]*$))";
  const Owned<char*> parts(
      g_regex_split_simple(pattern.c_str(), row, G_REGEX_RAW, GRegexMatchFlags()));
  std::vector<std::string> cells;
  for (char** part = parts.get(); *part != nullptr; ++part) {
    const std::string_view cell = g_strstrip(*part);
    const bool is_quoted = cell.size() > 1 && cell.starts_with('"') && cell.ends_with('"');
    cells.emplace_back(is_quoted ? cell.substr(1, cell.size() - 2) : cell);
  }
  return cells;
}

}  // namespace

std::string SourceConfig::camera_fields() const {
  std::string fields;
  if (width > 0) fields += fmt::format(",width={}", width);
  if (height > 0) fields += fmt::format(",height={}", height);
  if (rate > 0) fields += fmt::format(",framerate={}/{}", rate, rate_divisor);
  return fields;
}

void read_sources(vision::Group& group, AppConfig& config) {
  enum Type : uint8_t { kV4l2 = 1, kUri, kManyUris, kRtsp, kCsi };
  SourceConfig source = source_in(group);
  source.pipeline = group.text("pipeline");
  const int type = group.integer("type", kUri, kV4l2, kCsi);
  const int count = group.integer("num-sources", 1, 1, kMaxSources);
  const int node = group.integer("camera-v4l2-dev-node", 0);
  const int sensor = group.integer("camera-csi-sensor-id", 0);
  const std::string uri = group.text("uri");

  if (!source.pipeline.empty()) return add_source(group, source, config);
  if (type == kV4l2) {
    source.device = fmt::format("/dev/video{}", node);
    return add_source(group, source, config);
  }
  if (type == kCsi) {
    source.pipeline =
        fmt::format("nvarguscamerasrc sensor-id={} ! video/x-raw(memory:NVMM){} ! nvvidconv",
                    sensor, source.camera_fields());
    return add_source(group, source, config);
  }
  if (type != kManyUris) return add_uri(group, source, uri, config);
  const size_t mark = uri.find("%d");
  for (int i = 0; i < count; ++i) {
    add_uri(group, source,
            mark == uri.npos ? uri : std::string(uri).replace(mark, 2, std::to_string(i)), config);
  }
}

void read_source_list(vision::Group& list, vision::Group* shared_keys, AppConfig& config) {
  vision::Group& keys = shared_keys != nullptr ? *shared_keys : list;
  SourceConfig source = source_in(keys);
  keys.ignore({"type", "num-sources"});  // a URI says what it is
  const std::vector<std::string> uris = list.texts("list");
  const std::vector<std::string> sensors = list.texts("sensor-id-list");
  if (list.integer("num-source-bins", static_cast<int>(uris.size())) != uris.size()) {
    list.refuse("num-source-bins", fmt::format("the list has {} sources", uris.size()));
  }
  list.ignore({"sensor-name-list", "max-batch-size"});
  for (size_t i = 0; i < uris.size(); ++i) {
    source.sensor = i < sensors.size() ? sensors[i] : "";
    add_uri(list, source, uris[i], config);
  }
}

// The first row has the keys of a [sourceN], and each other row the values of one.
void read_source_table(vision::Group& group, AppConfig& config, const vision::Warn& warn) {
  const std::string path = group.path("csv-file-path");
  if (path.empty()) return group.refuse("csv-file-path", "this group needs one");
  config.files.push_back(path);
  const Owned<char*> rows(g_strsplit(checked(vision::read_text(path)).c_str(), "\n", -1));
  std::vector<std::string> keys;
  char separator = ',';
  for (int line = 1; const char* row = rows.get()[line - 1]; ++line) {
    if (std::string_view(row).size() > kLongestRow) {
      fail("{}:{}: the limit for a row is {} bytes", path, line, kLongestRow);
    }
    if (row[0] == '#' && g_ascii_isupper(row[1]) == 0) continue;  // but "#REF!" is no comment
    if (const char* first = std::strpbrk(row, ",;\t"); first != nullptr && keys.empty())
      separator = *first;
    const std::vector<std::string> cells = cells_in(row, separator);
    if (std::all_of(cells.begin(), cells.end(), std::mem_fn(&std::string::empty))) continue;
    if (keys.empty()) {
      keys = cells;
      continue;
    }
    if (cells.size() > keys.size()) {
      fail("{}:{}: there are {} values for {} keys", path, line, cells.size(), keys.size());
    }
    vision::Settings table = checked(vision::Settings::parse("[source]", path));
    vision::Group& source = table.group("source", line);
    for (size_t i = 0; i < cells.size(); ++i) {
      if (!cells[i].empty()) source.set(keys[i], cells[i], line);
    }
    const bool is_enabled = source.flag("enable", true);
    source.ignore({"gpu-id", "nvbuf-memory-type"});
    if (is_enabled) read_sources(source, config);
    check(table.status());
    if (is_enabled) source.warn_of_the_rest(warn);
  }
}

}  // namespace tare::gstreamer
