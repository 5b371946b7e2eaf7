/* Why something cannot be probed. Functions return NULL, or one of these, which is static. */
#pragma once

#include "stream/diagnostic.h"

struct refusal {
    enum diagnostic code;
    const char *text;
};

#define REFUSAL(code, text)                                                                        \
    ({                                                                                             \
        static const struct refusal refusal_ = {code, text};                                       \
        &refusal_;                                                                                 \
    })
