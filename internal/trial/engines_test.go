package trial

import _ "autotune/internal/engine/all"
