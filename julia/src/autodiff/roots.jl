"""
    find_root_newton(residual, guess, lower_bound, upper_bound, parameters)

The root of `residual(x, parameters...)`, which increases through zero between `lower_bound` and
`upper_bound`, with its derivatives with respect to `parameters`.
"""
@inline function find_root_newton(
        residual::F, guess::Float64, lower_bound::Float64, upper_bound::Float64, parameters::Tuple
    ) where {F}
    x, derivative = guess, 1.0
    constants = map(value -> Dual{1}(primal(value)), parameters)
    for _ in 1:60
        y = residual(Dual(x, (1.0,)), constants...)
        derivative = y.partials[1]
        lower_bound, upper_bound = y.value < 0 ? (x, upper_bound) : (lower_bound, x)
        step = y.value / derivative
        abs(step) <= 1.0e-9 * abs(x) && break
        x = lower_bound <= x - step <= upper_bound ? x - step : (lower_bound + upper_bound) / 2
    end
    return x - residual(oftype(parameters[1], x), parameters...) * inv(derivative)
end
