package engine_test

import _ "autotune/internal/engine/all"
