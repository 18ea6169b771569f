// All of tare. A program that only runs engines needs just "tare/engine.h".
#pragma once

#include "tare/build.h"
#include "tare/engine.h"
#include "tare/generate.h"
#include "tare/network.h"
#include "tare/stored_engine.h"
