# Where an expression's derivative is discontinuous, so that quadratures can be split there.

const BRANCH_SAMPLE_COUNT = 64

is_direct_table((; operation, left)::Instruction) =
    operation === OP_INTERP && left == VARIABLE_REGISTER

has_branch(instruction::Instruction) = !is_direct_table(instruction) &&
    instruction.operation in (OP_MINIMUM, OP_MAXIMUM, OP_ABSOLUTE, OP_INTERP)

"The branch that `instruction`, whose result is in `registers[index]`, has taken."
function get_branch(registers::Vector{Float64}, instruction::Instruction, index::Int)
    has_branch(instruction) || return 0
    (; operation, left, right, table) = instruction
    operation === OP_INTERP && return count_lower_nodes(registers, table, registers[left])
    return Int(registers[left] < (operation === OP_ABSOLUTE ? 0.0 : registers[right]))
end

"The sign of the result of any instruction, in place of its branch."
get_result_sign(registers::Vector{Float64}, ::Instruction, index::Int) = Int(registers[index] < 0)

"A hash of `classify(registers, instruction, index)` for every instruction, at `point`."
function hash_classes!(classify::F, registers, program::Program, point::Float64) where {F}
    registers[VARIABLE_REGISTER] = point
    run_program!(registers, program)
    digest, offset = zero(UInt), length(registers) - length(program.instructions)
    for (k, instruction) in enumerate(program.instructions)
        digest = hash(classify(registers, instruction, offset + k), digest)
    end
    return digest
end

"Append the points between `low` and `high` at which `classify` changes, found by bisection."
function add_class_changes!(
        classify::F, points::Vector{Float64}, registers::Vector{Float64}, program::Program,
        low::Float64, high::Float64
    ) where {F}
    get_sample(k) = low + (high - low) * (k / BRANCH_SAMPLE_COUNT)^2
    label(x) = (x, hash_classes!(classify, registers, program, x))
    samples = map(label ∘ get_sample, 0:BRANCH_SAMPLE_COUNT)
    pending = collect(zip(samples, samples[2:end]))
    while !isempty(pending)
        left, right = pop!(pending)
        left[2] == right[2] && continue
        middle = label((left[1] + right[1]) / 2)
        is_narrow = right[1] - left[1] <= 1.0e-13 * abs(right[1]) + 1.0e-300
        is_narrow ? push!(points, middle[1]) : push!(pending, (left, middle), (middle, right))
    end
    return points
end

"The points between `low` and `high` at which any intermediate result of `program` changes sign."
function find_sign_changes(program::Program, inputs::Vector{Float64}, low::Float64, high::Float64)
    registers = allocate_registers(program, inputs)
    return add_class_changes!(get_result_sign, Float64[], registers, program, low, high)
end

"The kinks of `program` strictly between `low` and `high`, in ascending order."
function find_breakpoints(program::Program, inputs::Vector, low::Float64, high::Float64)
    points, (; instructions) = Float64[], program
    any(x -> has_branch(x) || is_direct_table(x), instructions) || return points
    registers = allocate_registers(program, Float64[primal(x) for x in inputs])
    for (; table) in filter(is_direct_table, instructions)
        append!(points, registers[table[1:(end ÷ 2)]])
    end
    any(has_branch, instructions) &&
        add_class_changes!(get_branch, points, registers, program, low, high)
    margin = 1.0e-12 * abs(high)
    return unique!(sort!(filter!(x -> low + margin < x < high - margin, points)))
end
