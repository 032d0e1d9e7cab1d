# Python sends a program as {"input_count", "constants", "instructions", "outputs"}, in which an
# instruction is [name, registers], counted from zero. A slot is [path, offset].

function parse_program(spec::WireDict)
    instructions = Instruction[]
    for entry in spec["instructions"]::Vector{Any}
        name, indices = entry::Vector{Any}
        operation, registers = OPERATIONS[name::String], indices::Vector{Int} .+ 1
        is_table = operation === OP_INTERP
        right, table = is_table ? (1, registers[2:end]) : (registers[end], Int[])
        push!(instructions, Instruction(operation, registers[1], right, table))
    end
    outputs = spec["outputs"]::Vector{Int} .+ 1
    return Program(spec["input_count"]::Int, spec["constants"], instructions, outputs)
end

parse_slots(slots::Vector{Any}) = Slot[(slot[1]::String, slot[2]::Int) for slot in slots]

@api function build_graph(
        @nospecialize(scene), named::WireDict, program::WireDict, sources::Vector{Any},
        targets::Vector{Any}
    )
    pairs = Pair{String, Vector{Float64}}[name => value for (name, value) in named]
    slots = parse_slots(sources), parse_slots(targets)
    return ParameterGraph(scene, sort!(pairs; by = first), parse_program(program), slots...)
end

@api apply_graph

@api build_scene_expression(program::WireDict, paths::Vector{Any}) =
    SceneExpression(parse_program(program), parse_slots(paths))

@api function evaluate_program(spec::WireDict, inputs::Matrix{Float64})
    program = parse_program(spec)
    registers = allocate_registers(program, Float64[])
    outputs = Matrix{Float64}(undef, size(inputs, 1), length(program.outputs))
    for row in axes(inputs, 1)
        copyto!(registers, 2, view(inputs, row, :))
        outputs[row, :] = view(run_program!(registers, program), program.outputs)
    end
    return outputs
end

@api get_derived_paths(@nospecialize(scene)) = Any[x.first for x in collect_derived_values(scene)]
