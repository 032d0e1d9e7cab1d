"Round `n` up to one of eight sizes per octave, which bounds the number of cached rules."
function round_up_rule_size(n::Real)
    count = max(ceil(Int, primal(n)), 1)
    spacing = max(prevpow(2, count) ÷ 8, 1)
    return cld(count, spacing) * spacing
end

const LEGENDRE_RULES = LockedCache{Int, NTuple{2, Vector{Float64}}}()

"Ascending nodes and weights of the `n`-point rule on [-1, 1]. Cached: do not modify."
function get_gauss_legendre_rule(n::Int)
    return get!(LEGENDRE_RULES, n) do
        nodes = [-cospi((k - 0.25) / (n + 0.5)) for k in 1:n]
        derivatives, values, previous_values = zeros(n), zeros(n), zeros(n)
        for _ in 1:5  # Newton's method
            values .= nodes
            previous_values .= 1
            for k in 2:n
                a, b = (2k - 1) / k, (k - 1) / k
                @inbounds @simd for i in 1:n
                    values[i], previous_values[i] =
                        a * nodes[i] * values[i] - b * previous_values[i], values[i]
                end
            end
            @. derivatives = n * (nodes * values - previous_values) / (nodes^2 - 1)
            @. nodes -= values / derivatives
        end
        (nodes, @. 2 / ((1 - nodes^2) * derivatives^2))
    end
end
