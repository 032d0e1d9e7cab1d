const MAX_RING_POINT_COUNT = 1 << 15

"Draw the rings at the first of `kernel.wavelengths`, as points."
function draw!(canvas::Canvas, kernel::LineRings, coefficients::Vector{Float64})
    rings, series = get_ring_table(kernel, coefficients), zeros(2kernel.degree + 2)
    offset = (kernel.wavelengths[1] - coefficients[1]) / kernel.half_period
    cutoff = get_gaussian_cutoff(kernel.digits)
    for k in 1:kernel.count
        throw_if_cancelled(get_task_monitor())
        radius, shift = rings[k, RING_RADIUS_ROW], rings[k, RING_SHIFT_ROW]
        sigma, angle = rings[k, RING_SIGMA_ROW], rings[k, RING_ANGLE_ROW]
        abs(offset) < shift + cutoff * sigma || continue
        map!(j -> rings[k, RING_FLUX_ROW + j - 1], series, eachindex(series))
        required_count = max(2π * radius / canvas.step, 8shift / sigma) + 2kernel.degree + 16
        count = ceil(Int, min(required_count, MAX_RING_POINT_COUNT))
        for j in 1:count
            turns = (j + k * MathConstants.golden) / count
            deviate = (offset - shift * sincos2pi(turns - angle)[2]) / sigma
            abs(deviate) < cutoff || continue
            sine, cosine = sincos2pi(turns)
            flux = evaluate_fourier_series(series, 0, kernel.degree, cosine, sine) *
                fast_exp(-deviate^2 / 2) / (sqrt(2π) * sigma * count)
            deposit_flux!(canvas, radius * cosine, radius * sine, flux)
        end
    end
    return
end
