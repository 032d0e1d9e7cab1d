@inline is_supported(::Nothing, ::Int) = true
@inline is_supported(support::Matrix{Bool}, i::Int) = @inbounds support[i]

"exp(`log_values`) over its sum, where `support` is true or `nothing`; zero elsewhere."
function softmax(
        log_values::Vector{T}, support::Union{Matrix{Bool}, Nothing}, context::Context
    ) where {T}
    fluxes = acquire_buffer!(context.arena, T, length(log_values))
    max_value = find_max_on_support(log_values, support)
    for_each_chunk(length(log_values), context.workers) do range
        @interleaved for i in range
            fluxes[i] =
                fast_exp(ifelse(is_supported(support, i), log_values[i] - max_value, T(-1.0e3)))
        end
    end
    return rmul!(fluxes, inv(sum(fluxes)))
end

function find_max_on_support(log_values::Vector, support)
    max_value = -floatmax()
    @inbounds @simd for i in eachindex(log_values)
        value = ifelse(is_supported(support, i), primal(log_values[i]), -floatmax())
        max_value = @fastmath max(max_value, value)
    end
    return max_value
end

function softmax(log_values::TrackedArray, support::Union{Matrix{Bool}, Nothing}, context::Context)
    fluxes = softmax(log_values.values, support, context)
    return record_tracked_array(fluxes, find_first_tape(log_values)) do bar
        mean_bar = dot_simd(bar, fluxes)
        accumulate_adjoints!(log_values, context.arena) do x_bar
            @inbounds @simd ivdep for i in eachindex(fluxes)
                x_bar[i] = muladd(bar[i] - mean_bar, fluxes[i], x_bar[i])
            end
        end
    end
end
