#include "base/json.h"

#include <limits>
#include <nlohmann/json.hpp>

#include "base/failure.h"

namespace tare {

// Between values and the library. As the parser's listener, it builds a value in place.
struct JsonText {
  Json root;
  std::vector<Json*> open;  // the arrays and objects around the present place
  std::string pending_key;
  std::string problem;

  Json& place(Json value) {
    if (open.empty()) return root = std::move(value);
    auto& parent = open.back()->value_;
    if (auto* array = std::get_if<Json::Array>(&parent)) {
      return array->emplace_back(std::move(value));
    }
    return std::get<Json::Object>(parent).emplace_back(pending_key, std::move(value)).second;
  }
  bool add(Json value) {
    place(std::move(value));
    return true;
  }
  bool enter(Json empty) {
    if (open.size() == Json::kMaxDepth) {
      problem = fmt::format("nested more than {} deep", Json::kMaxDepth);
      return false;
    }
    open.push_back(&place(std::move(empty)));
    return true;
  }
  bool leave() {
    open.pop_back();
    return true;
  }

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    const bool fits = value <= std::numeric_limits<int64_t>::max();
    return add(fits ? Json(value) : Json(static_cast<double>(value)));
  }
  bool number_float(double value, const std::string&) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(nlohmann::ordered_json::binary_t&) { return false; }
  bool start_object(size_t) { return enter(Json::Object{}); }
  bool end_object() { return leave(); }
  bool start_array(size_t) { return enter(Json::Array{}); }
  bool end_array() { return leave(); }
  bool key(std::string& name) {
    pending_key = std::move(name);
    return true;
  }
  bool parse_error(size_t, const std::string&, const std::exception& error) {
    const std::string_view text =
        error.what();  // "[json.exception.parse_error.101] parse error at"
    problem = text.substr(text.find(' ') + 1, 200);
    return false;
  }

  static nlohmann::ordered_json convert(const Json& json) {
    return std::visit([](const auto& value) { return from(value); }, json.value_);
  }
  static nlohmann::ordered_json from(std::monostate) { return nullptr; }
  static nlohmann::ordered_json from(const auto& scalar) { return scalar; }
  static nlohmann::ordered_json from(const Json::Array& items) {
    auto array = nlohmann::ordered_json::array();
    for (const Json& item : items) array.push_back(convert(item));
    return array;
  }
  static nlohmann::ordered_json from(const Json::Object& members) {
    auto object = nlohmann::ordered_json::object();
    for (const auto& [name, value] : members) object[name] = convert(value);
    return object;
  }
};

Json::Json() = default;
Json::Json(bool value) : value_(value) {}
Json::Json(int64_t value) : value_(value) {}
Json::Json(double value) : value_(value) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(std::string_view value) : Json(std::string(value)) {}
Json::Json(const char* value) : Json(std::string(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}
Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(const Json&) = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;

Json Json::parse(std::string_view text) {
  JsonText listener;
  if (!nlohmann::ordered_json::sax_parse(text.begin(), text.end(), &listener)) {
    fail("not valid JSON: {}", listener.problem);
  }
  return std::move(listener.root);
}

std::string Json::dump(int indent) const {
  return JsonText::convert(*this).dump(indent, ' ', false,
                                       nlohmann::ordered_json::error_handler_t::replace);
}

namespace {

template <class T>
std::optional<T> value_if(const auto& variant) {
  const T* value = std::get_if<T>(&variant);
  return value ? std::optional(*value) : std::nullopt;
}

template <class T>
const T& value_or_empty(const auto& variant) {
  static const T empty;
  const T* value = std::get_if<T>(&variant);
  return value ? *value : empty;
}

}  // namespace

bool Json::is_null() const { return value_.index() == 0; }
std::optional<bool> Json::boolean() const { return value_if<bool>(value_); }
std::optional<int64_t> Json::integer() const { return value_if<int64_t>(value_); }
std::optional<std::string> Json::string() const { return value_if<std::string>(value_); }
const Json::Array& Json::items() const { return value_or_empty<Array>(value_); }
const Json::Object& Json::members() const { return value_or_empty<Object>(value_); }

std::optional<double> Json::number() const {
  if (const auto whole = integer()) return static_cast<double>(*whole);
  return value_if<double>(value_);
}

const Json& Json::operator[](std::string_view key) const {
  for (const auto& [name, value] : members()) {
    if (name == key) return value;
  }
  static const Json null;
  return null;
}

Json& Json::set(std::string key, Json value) {
  if (is_null()) value_ = Object{};
  auto& object = std::get<Object>(value_);
  for (auto& member : object) {
    if (member.first != key) continue;
    member.second = std::move(value);
    return *this;
  }
  object.emplace_back(std::move(key), std::move(value));
  return *this;
}

}  // namespace tare
