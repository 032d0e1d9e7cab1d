# Expressions as data: a list of instructions for an interpreter that is generic in the number type.

@enum Operation::UInt8 begin
    OP_ADD; OP_SUBTRACT; OP_MULTIPLY; OP_DIVIDE; OP_POWER; OP_MINIMUM; OP_MAXIMUM; OP_HYPOT
    OP_ARCTAN2; OP_PLANCK; OP_NEGATIVE; OP_ABSOLUTE; OP_SQRT; OP_EXP; OP_LOG; OP_LOG10; OP_SIN
    OP_COS; OP_TAN; OP_ARCSIN; OP_ARCCOS; OP_ARCTAN; OP_SINH; OP_COSH; OP_TANH; OP_DEG2RAD
    OP_RAD2DEG; OP_INTERP
end

"Each operation by the name of its NumPy function."
const OPERATIONS = Dict(lowercase(string(op)[4:end]) => op for op in instances(Operation))

"""
An `operation` on the registers `left` and `right`. For `OP_INTERP`, `table` has the registers of
the nodes, and then those of their values.
"""
struct Instruction
    operation::Operation
    left::Int
    right::Int
    table::Vector{Int}
end

"""
The registers are the variable (a time, a wavelength or a radius), `input_count` inputs, the
`constants`, and then the result of each instruction. `outputs` are the registers of the results.
"""
struct Program
    input_count::Int
    constants::Vector{Float64}
    instructions::Vector{Instruction}
    outputs::Vector{Int}
end

const VARIABLE_REGISTER = 1

"The registers of `program`, with its constants loaded, and its first inputs set to `inputs`."
function allocate_registers(program::Program, inputs::AbstractVector{T}) where {T}
    (; input_count, constants) = program
    registers = zeros(T, 1 + input_count + length(constants) + length(program.instructions))
    copyto!(registers, 2, inputs)
    return copyto!(registers, 2 + input_count, constants)
end

"Execute `program`. An argument outside a function's domain gives NaN, as in NumPy."
function run_program!(registers::Vector{T}, program::Program) where {T}
    index = 1 + program.input_count + length(program.constants)
    for (; operation, left, right, table) in program.instructions
        registers[index += 1] = operation === OP_INTERP ?
            interpolate_registers(registers, table, registers[left]) :
            apply_operation(operation, registers[left], registers[right])
    end
    return registers
end

function apply_operation(operation::Operation, a::T, b::T)::T where {T}
    operation === OP_ADD && return a + b
    operation === OP_SUBTRACT && return a - b
    operation === OP_MULTIPLY && return a * b
    operation === OP_DIVIDE && return a / b
    operation === OP_NEGATIVE && return -a
    x, y = primal(a), primal(b)
    (isnan(x) || isnan(y)) && return NaN
    operation === OP_POWER && return x < 0 && !isinteger(y) && isfinite(y) ? NaN : a^b
    operation === OP_EXP && return exp(a)
    operation === OP_MINIMUM && return min(a, b)
    operation === OP_MAXIMUM && return max(a, b)
    operation === OP_HYPOT && return hypot(a, b)
    operation === OP_ARCTAN2 && return atan(a, b)
    operation === OP_PLANCK && return x > 0 && y > 0 ? compute_planck(a, b) : NaN
    operation === OP_ABSOLUTE && return abs(a)
    operation === OP_SQRT && return x < 0 ? NaN : sqrt(a)
    operation === OP_LOG && return x < 0 ? NaN : log(a)
    operation === OP_LOG10 && return x < 0 ? NaN : log10(a)
    operation === OP_ARCSIN && return abs(x) > 1 ? NaN : asin(a)
    operation === OP_ARCCOS && return abs(x) > 1 ? NaN : acos(a)
    operation === OP_ARCTAN && return atan(a)
    operation === OP_SINH && return sinh(a)
    operation === OP_COSH && return cosh(a)
    operation === OP_TANH && return tanh(a)
    operation === OP_DEG2RAD && return deg2rad(a)
    operation === OP_RAD2DEG && return rad2deg(a)
    isinf(x) && return NaN
    return operation === OP_SIN ? sin(a) : operation === OP_COS ? cos(a) : tan(a)
end

"The number of nodes of an interpolation `table` that are <= `x`."
function count_lower_nodes(registers::Vector, table::Vector{Int}, x::Float64)
    low, high = 0, length(table) ÷ 2 + 1
    while high - low > 1
        middle = (low + high) ÷ 2
        primal(registers[table[middle]]) <= x ? (low = middle) : (high = middle)
    end
    return low
end

function interpolate_registers(registers::Vector{T}, table::Vector{Int}, x::T) where {T}
    isnan(primal(x)) && return x
    n, k = length(table) ÷ 2, count_lower_nodes(registers, table, primal(x))
    0 < k < n || return registers[table[n + max(k, 1)]]
    x0, x1, y0, y1 = map(j -> registers[table[j]], (k, k + 1, n + k, n + k + 1))
    return y0 + (y1 - y0) * ((x - x0) / (x1 - x0))
end

"""
The first output of `program` at each of `points`. Element i of each of `columns` is an input at
point i, after the `inputs` that all points share.
"""
function map_program(
        program::Program, inputs::Vector{T}, points::Vector,
        columns::Vector{Vector{T}} = Vector{T}[]
    ) where {T}
    registers, values = allocate_registers(program, inputs), Vector{T}(undef, length(points))
    for (i, point) in enumerate(points)
        registers[VARIABLE_REGISTER] = point
        for (k, column) in enumerate(columns)
            registers[1 + length(inputs) + k] = column[min(i, end)]
        end
        values[i] = run_program!(registers, program)[program.outputs[1]]
    end
    return values
end
