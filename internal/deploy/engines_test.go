package deploy

import _ "autotune/internal/engine/all"
