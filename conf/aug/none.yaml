defaults: [all, _self_]

use: []
