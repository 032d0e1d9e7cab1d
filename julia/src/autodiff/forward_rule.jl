const FORWARD_WIDTH = 3

"""
    apply_forward_rule(f, inputs::Vector) -> Vector

`f(inputs)`, for a generic `f` with few inputs and many outputs. It is recorded as one rule, whose
Jacobian is computed in forward mode, `FORWARD_WIDTH` tracked inputs at a time.
"""
apply_forward_rule(f, inputs::Vector) = f(inputs)

function apply_forward_rule(f, inputs::Vector{Tracked})
    tape = find_first_tape(inputs)
    tape === nothing && return Tracked.(f(primal.(inputs)))
    groups = collect(Iterators.partition(findall(requires_gradient, inputs), FORWARD_WIDTH))
    dual_outputs = map(groups) do group
        get_seed(k) = ntuple(j -> Float64(get(group, j, 0) == k), Val(FORWARD_WIDTH))
        duals = [Dual(inputs[k].value, get_seed(k)) for k in eachindex(inputs)]
        f(duals)::Vector{Dual{FORWARD_WIDTH}}
    end
    return record_array_rule(get_primals(tape.arena, dual_outputs[1]), tape) do values_bar
        for (group, outputs) in zip(groups, dual_outputs)
            totals = ntuple(_ -> 0.0, Val(FORWARD_WIDTH))
            @inbounds for i in eachindex(outputs)
                totals = muladd.(values_bar[i], outputs[i].partials, totals)
            end
            add_adjoint!(view(inputs, group), totals)
        end
    end
end
