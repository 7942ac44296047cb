package study

import _ "autotune/internal/engine/all"
