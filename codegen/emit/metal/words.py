"""Words that a spec may use as names and a Metal kernel may not."""

_CPP = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t class
compl concept const const_cast consteval constexpr constinit continue decltype default delete do
double dynamic_cast else enum explicit export extern false final float for friend goto if import
inline int long main module mutable namespace new noexcept not not_eq nullptr operator or or_eq
override private protected public register reinterpret_cast requires restrict return short signed
sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_METAL = """
abs access array as_type assert atomic bfloat compute constant device fast filter fragment generic
global half isfinite isinf isnan kernel level local matrix max mesh metal min numeric_limits object
object_data packed_vec pipe precise ptrdiff_t ray_data read_only read_write sampler select signbit
simd_sum size_t stage_in thread threadgroup threadgroup_imageblock uchar uint ulong uniform ushort
vec vertex visible write_only coherent copysign mem_flags threadgroup_barrier
"""
_OURS = """
ITEMS Floats Ints Max Min Prod Sum IntegerMax IntegerMin IntegerProd IntegerSum block col col_inside
cols floats group i ints kept kept_rows lanes piece pieces row row_inside rows shared span done
strip strip_inside strips team tile tiles thread_index across cell corner depth depth_t down feature
first_col first_feature first_row first_depth lap last_row matrix width BLOCKS ROWS COLS DEPTH FIXED
r at last_col tile_inside own_row has_rows staging part step is_full
"""
RESERVED = (_CPP + _METAL + _OURS).split()

# Macros, vector types and the structs of scans, which no suffix would make safe.
MACROS = (
    r"(M|FLT|DBL|HALF|BFLT|U?(S?CHAR|SHRT|INT|LONG)|FP|HUGE|METAL|MTL|MLX|CLK?)_[A-Z0-9_]+"
    r"|cl(es)?_\w+|NAN|INFINITY|NULL|MAX(FLOAT|HALF|BFLOAT)|INSTANTIATE\w*|NUVECGEN_\w+|[A-Z]\w*Of[A-Z]\w*"
    r"|(packed_)?(bool|u?char|u?short|u?int|u?long|half|bfloat|float)\d+(x\d|_t)?"
)
