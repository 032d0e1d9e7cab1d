"A stack of reusable vectors, so that repeated evaluations do not allocate. Not thread-safe."
mutable struct BufferArena
    const vectors::Vector{Vector{Float64}}
    used_count::Int
end

BufferArena() = BufferArena(Vector{Float64}[], 0)

"An uninitialised vector of length `n`, valid until `arena.used_count` is reset below its index."
function acquire_buffer!(arena::BufferArena, ::Type{Float64}, n::Int)
    arena.used_count += 1
    arena.used_count > length(arena.vectors) && push!(arena.vectors, Float64[])
    vector = @inbounds arena.vectors[arena.used_count]
    return length(vector) == n ? vector : resize!(vector, n)
end

acquire_buffer!(::BufferArena, ::Type{T}, n::Int) where {T} = Vector{T}(undef, n)

acquire_zeros!(arena::BufferArena, ::Type{T}, n::Int) where {T} =
    fill!(acquire_buffer!(arena, T, n), zero(T))

"A thread-safe pool of workspaces, which are reused across evaluations."
struct Pool{T}
    idle_items::Vector{T}
    lock::Threads.SpinLock
end

Pool{T}() where {T} = Pool{T}(T[], Threads.SpinLock())

"Call `f` with exclusive use of an item of `pool`, which is created if none is idle."
@inline function with_pooled_item(f::F, pool::Pool{T}) where {F, T}
    item = @lock pool.lock isempty(pool.idle_items) ? T() : pop!(pool.idle_items)
    try
        return GC.@preserve item f(item)
    finally
        @lock pool.lock push!(pool.idle_items, item)
    end
end
