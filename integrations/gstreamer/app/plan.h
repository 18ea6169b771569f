// tare plan APP_CONFIG: an application's memory and speed on a machine that need not be this one.
#pragma once

#include "gstreamer/app/config/config.h"

namespace tare::gstreamer {

// Prints the plan, and gives whether it fits.
bool plan_application(const AppConfig& config, const std::string& program, bool json,
                      const vision::Warn& warn);

}  // namespace tare::gstreamer
