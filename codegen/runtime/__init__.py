"""What generated Triton modules may import. `_runtime.py` is this package joined into one file.

Its modules share a namespace there, with the op's own names too, so theirs start with `_`.
"""

from nuvecgen.codegen.host.dims import (
    _check_same_width,
    _choice,
    _dtype_named,
    _dtype_sized,
    _number,
)
from nuvecgen.codegen.host.groups import _arrange, _count, _define_group, _integers, _pick, _pitch
from nuvecgen.codegen.host.overwriting import _check_fits
from nuvecgen.codegen.runtime.call import _Call
from nuvecgen.codegen.runtime.casts import _narrowed, _to_integer, _toward_zero, _widened
from nuvecgen.codegen.runtime.declaration import _Overload
from nuvecgen.codegen.runtime.device import _DeviceOp
from nuvecgen.codegen.runtime.dots import (
    _before,
    _both_ways,
    _by_vectors,
    _distance,
    _dot,
    _find_tile,
    _is_interior,
    _masked,
    _repeated,
    _rows_again,
    _run_sums,
    _split_range,
    _step_at,
    _thinned,
    _tile_rows,
)
from nuvecgen.codegen.runtime.each import _EachOp, _find_member, _of_member
from nuvecgen.codegen.runtime.heads import _HeadOp, _Sharded
from nuvecgen.codegen.runtime.in_place import _InPlaceOp
from nuvecgen.codegen.runtime.lists import _ListOp
from nuvecgen.codegen.runtime.op import _Op
from nuvecgen.codegen.runtime.operands import _aligned, _constant_at, _padded_axis
from nuvecgen.codegen.runtime.own_kernel import _next_power_of_two, _row_major, _write_back
from nuvecgen.codegen.runtime.product_tiling import (
    _chain_tiling,
    _product_tiling,
    _run_length,
    _vector_tiling,
)
from nuvecgen.codegen.runtime.scans import _count_before, _last, _sort_tile, _tile_start
from nuvecgen.codegen.runtime.tensors import _kind, _parts
from nuvecgen.codegen.runtime.tiles import (
    _at,
    _atomic_maximum,
    _columns,
    _entry_at,
    _find_corner,
    _first_column,
    _increment,
    _is_column,
    _load,
    _load_pair,
    _offset,
    _rows,
    _store,
    _store_pair,
    _tile,
)
from nuvecgen.codegen.runtime.tiling import (
    _chunks,
    _loop_tiling,
    _phases_tiling,
    _pieces_tiling,
    _pointwise_tiling,
    _row_tiling,
    _scan_tiling,
    _sort_tiling,
    _steps_tiling,
    _strips,
    _tall_tiling,
)
from nuvecgen.codegen.runtime.tuning import _tuned
