/* The marker layout, taken from the header that programs include, without its probes. */
#pragma once

#define SCOPETOP_LAYOUT_ONLY_
#include "usdt/scopetop.h"
