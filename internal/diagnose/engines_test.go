package diagnose

import _ "autotune/internal/engine/all"
