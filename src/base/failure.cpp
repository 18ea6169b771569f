#include "base/failure.h"

#include <new>

namespace tare {

void throw_failure(ErrorCode code, fmt::string_view text, fmt::format_args arguments) {
  throw Failure({code, fmt::vformat(text, arguments)});
}

Error current_error() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure.error();
  } catch (const std::bad_alloc&) {
    return {ErrorCode::kDoesNotFit, "out of memory"};  // short enough to need no allocation
  } catch (const std::exception& other) {
    return {ErrorCode::kInternal, std::string("internal error: ") + other.what()};
  } catch (...) {
    return {ErrorCode::kInternal, "internal error: unknown exception"};
  }
}

}  // namespace tare
