"A value that Python refers to, by the address of this box."
mutable struct HandleBox
    const value::Any
end

const HANDLES = Dict{Int, HandleBox}()
const HANDLES_LOCK = Threads.SpinLock()

"Keep `value` alive until [`release_handle`](@ref), and return its address."
function create_handle(@nospecialize(value))
    box = HandleBox(value)
    address = Int(pointer_from_objref(box))
    @lock HANDLES_LOCK HANDLES[address] = box
    return address
end

resolve_handle(address::Int) = (unsafe_pointer_to_objref(Ptr{Cvoid}(address))::HandleBox).value

function release_handle(address::Int)
    @lock HANDLES_LOCK delete!(HANDLES, address)
    return nothing
end
