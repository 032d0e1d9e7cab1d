# Explicit SIMD, for loops whose inner sums are too short for `@simd`. Every function also has a
# method for other number types, so that the same loops run on dual numbers. Offsets are zero-based
# and are not bounds-checked.

"`N` lanes of type `E`. `Float64` lanes form one LLVM vector, which may span several registers."
struct Vec{N, E}
    lanes::NTuple{N, E}
    @inline Vec(lanes::Tuple{E, Vararg{E}}) where {E} = new{length(lanes), E}(lanes)
end

const FloatLanes{N} = NTuple{N, VecElement{Float64}}
const FloatVec{N} = Vec{N, VecElement{Float64}}

@inline wrap_lane(x::Real) = x isa Float64 ? VecElement(x) : x

"The `Vec` whose `k`th lane is `f(k)`."
@inline generate_vec(f::F, width::Val) where {F} = Vec(ntuple(k -> wrap_lane(@inline f(k)), width))

@inline Vec{N}(x::Real) where {N} = generate_vec(_ -> x, Val(N))
@inline Base.getindex(x::Vec, k::Int) = x.lanes[k]
@inline Base.getindex(x::FloatVec, k::Int) = x.lanes[k].value

@inline Base.muladd(a::Vec, b::Vec, c::Vec) = Vec(map(muladd, a.lanes, b.lanes, c.lanes))
for N in (4, 8, 16)
    V, L, intrinsic = FloatVec{N}, FloatLanes{N}, "llvm.fmuladd.v$(N)f64"
    @eval @inline Base.muladd(a::$V, b::$V, c::$V) =
        Vec(ccall($intrinsic, llvmcall, $L, ($L, $L, $L), a.lanes, b.lanes, c.lanes))
end
@inline Base.:*(a::FloatVec{N}, b::FloatVec{N}) where {N} = muladd(a, b, Vec{N}(-0.0))
@inline Base.:+(a::FloatVec{N}, b::FloatVec{N}) where {N} = muladd(a, Vec{N}(1.0), b)
@inline Base.:-(a::FloatVec{N}) where {N} = a * Vec{N}(-1.0)

@inline split_vec(x::FloatVec{16}) =
    generate_vec(k -> x[k], Val(8)), generate_vec(k -> x[k + 8], Val(8))

"The default number of lanes. For types other than `Float64`, a scalar replaces the `Vec`."
simd_width(::Type{Float64}) = 16
simd_width(::Type) = 1

"`x` in each of `simd_width(T)` lanes."
@inline broadcast_vec(::Type{Float64}, x) = Vec{16}(Float64(x))
@inline broadcast_vec(::Type{T}, x) where {T} = convert(T, x)

"Load `N` elements, or by default `simd_width` elements, of `values` at `offset`."
@inline load_vec(values::Vector{Float64}, offset::Int, ::Val{N} = Val(16)) where {N} =
    GC.@preserve values Vec(unsafe_load(Ptr{FloatLanes{N}}(pointer(values, offset + 1))))
@inline load_vec(values::Vector, offset::Int, width::Val) =
    generate_vec(k -> @inbounds(values[offset + k]), width)
@inline load_vec(values::Vector, offset::Int) = @inbounds values[offset + 1]

@inline store_vec!(values::Vector{Float64}, offset::Int, x::FloatVec{N}) where {N} =
    GC.@preserve values unsafe_store!(Ptr{FloatLanes{N}}(pointer(values, offset + 1)), x.lanes)
@inline store_vec!(values::Vector, offset::Int, x::Vec{N}) where {N} =
    ntuple(k -> @inbounds(values[offset + k] = x[k]), Val(N))
@inline store_vec!(values::Vector, offset::Int, x::Real) = @inbounds values[offset + 1] = x

"Add `a * b` to the elements of `totals` at `offset`."
@inline accumulate_vec!(totals, offset, a, b) =
    store_vec!(totals, offset, muladd(a, b, load_vec(totals, offset)))

"As `acquire_buffer!`, but large enough that Julia aligns the buffer to a cache line."
acquire_aligned!(arena::BufferArena, ::Type{T}, n::Int) where {T} =
    acquire_buffer!(arena, T, T === Float64 ? max(n, 320) : n)

"`n` rounded up to a multiple of `simd_width(T)`."
padded_length(::Type{T}, n::Int) where {T} = cld(n, simd_width(T)) * simd_width(T)

"`scale` times the `n` elements of `values` at `offset`, zero-padded to `padded_length`."
function copy_padded(
        arena::BufferArena, values::Vector{T}, offset::Int = 0, n::Int = length(values), scale = 1.0
    ) where {T}
    result = acquire_buffer!(arena, T, padded_length(T, n))
    @inbounds @simd ivdep for i in 1:n
        result[i] = scale * values[offset + i]
    end
    fill!(view(result, (n + 1):length(result)), zero(T))
    return result
end

"`count` zeroed accumulators, each of half the `simd_width`."
acquire_accumulators!(arena::BufferArena, ::Type{T}, count::Int) where {T} =
    fill!(acquire_aligned!(arena, T, count * cld(simd_width(T), 2)), zero(T))

"Add `a * b` to the `k`th accumulator."
@inline function accumulate_product!(sums::Vector{Float64}, k::Int, a::Vec, b::Vec)
    (a_low, a_high), (b_low, b_high) = split_vec(a), split_vec(b)
    total = muladd(a_low, b_low, load_vec(sums, 8k - 8, Val(8)))
    return store_vec!(sums, 8k - 8, muladd(a_high, b_high, total))
end
@inline accumulate_product!(sums::Vector, k::Int, a, b) = @inbounds sums[k] += a * b

"The sum of the lanes of the `k`th accumulator."
@inline reduce_accumulator(sums::Vector{Float64}, k::Int) = @inbounds(
    ((sums[8k - 7] + sums[8k - 3]) + (sums[8k - 6] + sums[8k - 2])) +
        ((sums[8k - 5] + sums[8k - 1]) + (sums[8k - 4] + sums[8k]))
)
@inline reduce_accumulator(sums::Vector, k::Int) = sums[k]

"""
    @interleaved for i in first:last ... end

As `@simd ivdep`, but interleaving two iterations to hide the latency of a long dependency chain.
"""
macro interleaved(loop)
    i, range = loop.args[1].args
    hints = build_interleave_hint(2)
    return quote
        start, total, count = first($(esc(range))), length($(esc(range))), 0
        @inbounds while count < total
            $(esc(i)) = start + count
            $(esc(loop.args[2]))
            count += 1
            $hints
        end
    end
end
