"""
    draw!(canvas, kernel, coefficients)

Add the kernel's image to `canvas`, with `deposit_flux!` or `rasterize!`. The default method
computes the inverse transform of the visibilities, tapered to about one pixel.
"""
function draw!(canvas::Canvas, kernel::Kernel, coefficients::Vector{Float64})
    n = size(canvas.pixels, 1)
    frequencies = collect(-n:(n - 1)) ./ 2n  # twice the field of view, to limit aliasing
    fx, fy = repeat(frequencies; outer = 2n), repeat(frequencies; inner = 2n)
    a, b, c, d = canvas.map
    xx, xy, yy = canvas.blur .+ (0.5, 0.0, 0.5)
    u, v = a .* fx .+ c .* fy, b .* fx .+ d .* fy
    values = evaluate_kernel_at(kernel, coefficients, u, v, BufferArena())
    taper = @. exp(-2π^2 * (xx * fx^2 + 2xy * fx * fy + yy * fy^2))
    grid = reshape(complex.(values[1:(end ÷ 2)], values[(end ÷ 2 + 1):end]) .* taper, 2n, 2n)
    compute_phasors(centre) = cispi.(2 .* ((1:n) .- centre) .* frequencies')
    image = compute_phasors(canvas.centre[1]) * grid * transpose(compute_phasors(canvas.centre[2]))
    return canvas.pixels .+= canvas.flux / 4n^2 .* max.(real.(image), 0)
end

draw!(canvas::Canvas, ::Point, ::Vector{Float64}) = deposit_flux!(canvas, 0.0, 0.0, 1.0)

draw!(::Canvas, ::Background, ::Vector{Float64}) = nothing

function draw!(canvas::Canvas, ::DiskImage, coefficients::Vector{Float64})
    count = length(coefficients) ÷ 2
    for (power, fraction) in zip(coefficients[1:count], coefficients[(count + 1):end])
        rasterize!(canvas, 1.0, fraction) do x, y
            mu_squared = 1 - x * x - y * y
            ifelse(
                mu_squared > 0, (power + 2) / 2π * fast_exp(power / 2 * fast_log(mu_squared)), 0.0
            )
        end
    end
    return
end

function draw!(canvas::Canvas, ::Points, coefficients::Vector{Float64})
    n = length(coefficients) ÷ 3
    for k in 1:n
        deposit_flux!(canvas, coefficients[k], coefficients[n + k], coefficients[2n + k])
    end
    return
end
