package worker

import _ "autotune/internal/engine/all"
