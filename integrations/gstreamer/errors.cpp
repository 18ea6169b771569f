#include "gstreamer/errors.h"

#include <new>

namespace tare::gstreamer {

Status attempt(const std::function<void()>& body) {
  try {
    body();
    return {};
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error{ErrorCode::kDoesNotFit, "out of memory"};
  } catch (const std::exception& error) {
    return Error{ErrorCode::kSystem, error.what()};
  }
}

void at_place(std::string_view place, const std::function<void()>& body) {
  const Status status = attempt(body);
  if (!status) fail(status.error().code, "{}: {}", place, status.error().message);
}

}  // namespace tare::gstreamer
