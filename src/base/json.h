// A JSON value. The library that reads and writes the text is slow to compile, and stays in one
// file.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace tare {

class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;  // in the order written

  static constexpr int kMaxDepth = 64;

  Json();  // null
  Json(bool value);
  Json(int64_t value);
  template <std::integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}
  Json(double value);
  Json(std::string value);
  Json(std::string_view value);
  Json(const char* value);
  Json(Array value);
  Json(Object value);
  template <class T>
  Json(const std::vector<T>& values) : Json(Array(values.begin(), values.end())) {}
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  // Fails with the line and column, or past kMaxDepth.
  static Json parse(std::string_view text);
  // On one line if `indent` is negative. Bytes that are not UTF-8 become U+FFFD.
  std::string dump(int indent = 2) const;

  // A value of another kind reads as nothing, or as empty.
  bool is_null() const;
  std::optional<bool> boolean() const;
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;  // an integer too
  std::optional<std::string> string() const;
  const Array& items() const;
  const Object& members() const;
  const Json& operator[](std::string_view key) const;  // null if it has no such member

  // Adds or replaces a member of an object, which null becomes.
  Json& set(std::string key, Json value);

 private:
  friend struct JsonText;
  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object> value_;
};

}  // namespace tare
