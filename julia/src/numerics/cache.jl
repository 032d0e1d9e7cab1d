"A thread-safe dictionary that `get!` fills on demand."
struct LockedCache{K, V}
    values::Dict{K, V}
    lock::ReentrantLock
end

LockedCache{K, V}() where {K, V} = LockedCache(Dict{K, V}(), ReentrantLock())

Base.get!(compute::F, cache::LockedCache{K, V}, key) where {F, K, V} =
    @lock cache.lock get!(() -> invokelatest(compute)::V, cache.values, key)
