# A message is a sequence of 64-bit words: each value is a tag followed by its fields. Strings and
# arrays are sent as addresses, which the receiver copies from. Python mirrors this file.

@enum WireTag::Int begin
    NOTHING_TAG
    BOOL_TAG      # 0 or 1
    INT_TAG       # the value
    FLOAT_TAG     # its bits
    COMPLEX_TAG   # the bits of both parts
    STRING_TAG    # address, bytes of UTF-8
    ARRAY_TAG     # address of column-major elements, 0-based index in ELEMENT_TYPES, rank, sizes
    LIST_TAG      # length, values
    DICT_TAG      # length, alternating keys and values
    HANDLE_TAG    # address of a HandleBox
    BORROWED_TAG  # as ARRAY_TAG, but Julia uses Python's memory in place until the call returns
end

"A decoded Python `dict`."
const WireDict = Dict{String, Any}

const ELEMENT_TYPES = (Float64, Int64, ComplexF64, Bool)

mutable struct MessageReader
    position::Ptr{Int}
end

function read_word!(reader::MessageReader)
    word = unsafe_load(reader.position)
    reader.position += sizeof(Int)
    return word
end

read_float!(reader::MessageReader) = reinterpret(Float64, read_word!(reader))

function decode!(reader::MessageReader)
    tag = WireTag(read_word!(reader))
    tag == NOTHING_TAG && return nothing
    tag == BOOL_TAG && return read_word!(reader) != 0
    tag == INT_TAG && return read_word!(reader)
    tag == FLOAT_TAG && return read_float!(reader)
    tag == COMPLEX_TAG && return complex(read_float!(reader), read_float!(reader))
    tag == STRING_TAG &&
        return unsafe_string(Ptr{UInt8}(read_word!(reader)), read_word!(reader))
    tag == ARRAY_TAG && return decode_array!(reader, copy_array)
    tag == BORROWED_TAG && return decode_array!(reader, wrap_array)
    tag == HANDLE_TAG && return resolve_handle(read_word!(reader))
    count = read_word!(reader)
    tag == LIST_TAG && return Any[decode!(reader) for _ in 1:count]
    dict = WireDict()
    for _ in 1:count
        key = decode!(reader)::String
        dict[key] = decode!(reader)
    end
    return dict
end

function decode_array!(reader::MessageReader, @nospecialize(make_array))
    address = read_word!(reader)
    element_type = ELEMENT_TYPES[read_word!(reader) + 1]
    sizes = Int[read_word!(reader) for _ in 1:read_word!(reader)]
    return make_array(element_type, address, (sizes...,))
end

wrap_array(::Type{T}, address::Int, sizes::Dims) where {T} =
    unsafe_wrap(Array, Ptr{T}(address), sizes)

function copy_array(::Type{T}, address::Int, sizes::Dims) where {T}
    array = Array{T}(undef, sizes)
    GC.@preserve array unsafe_copyto!(pointer(array), Ptr{T}(address), length(array))
    return array
end

"The words of a message, and the strings and arrays that they point to."
struct WireMessage
    words::Vector{Int}
    buffers::Vector{Any}
end

WireMessage() = WireMessage(Int[], Any[])

function write_words!(message::WireMessage, tag::WireTag, fields::Int...)
    push!(message.words, Int(tag), fields...)
    return nothing
end

to_bits(x::Float64) = reinterpret(Int, x)

# One method with no specialisation, so that a new type of result compiles nothing.
Base.@nospecializeinfer function encode!(message::WireMessage, @nospecialize(value))
    if value === nothing
        write_words!(message, NOTHING_TAG)
    elseif value isa Bool
        write_words!(message, BOOL_TAG, Int(value))
    elseif value isa MachineInteger
        write_words!(message, INT_TAG, Int(value)::Int)
    elseif value isa Union{Float16, Float32, Float64, Irrational}
        write_words!(message, FLOAT_TAG, to_bits(Float64(value)::Float64))
    elseif value isa ComplexF64
        write_words!(message, COMPLEX_TAG, to_bits(real(value)), to_bits(imag(value)))
    elseif value isa Union{String, SubString{String}, Symbol}
        string_value = String(value)::String
        push!(message.buffers, string_value)
        write_words!(message, STRING_TAG, Int(pointer(string_value)), sizeof(string_value))
    elseif value isa AbstractArray && invokelatest(has_wire_element_type, value)::Bool
        invokelatest(encode_array!, message, value isa Array ? value : Array(value))
    elseif value isa Tuple
        write_words!(message, LIST_TAG, nfields(value))
        for i in 1:nfields(value)
            encode!(message, getfield(value, i))
        end
    elseif value isa AbstractVector
        write_words!(message, LIST_TAG, length(value)::Int)
        for item in value
            encode!(message, item)
        end
    elseif value isa NamedTuple
        write_words!(message, DICT_TAG, nfields(value))
        for i in 1:nfields(value)
            encode!(message, invokelatest(fieldname, typeof(value), i))
            encode!(message, getfield(value, i))
        end
    elseif value isa AbstractDict{<:Union{String, Symbol}}
        write_words!(message, DICT_TAG, length(value)::Int)
        for pair in value
            encode!(message, getfield(pair, :first))
            encode!(message, getfield(pair, :second))
        end
    else
        write_words!(message, HANDLE_TAG, create_handle(value))
    end
    return nothing
end

has_wire_element_type(::AbstractArray{T}) where {T} = T in ELEMENT_TYPES

function encode_array!(message::WireMessage, array::Array{T}) where {T}
    push!(message.buffers, array)
    type_index = findfirst(==(T), ELEMENT_TYPES) - 1
    write_words!(message, ARRAY_TAG, Int(pointer(array)), type_index, ndims(array))
    append!(message.words, size(array))
    return nothing
end
