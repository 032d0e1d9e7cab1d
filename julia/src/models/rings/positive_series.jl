# A non-negative Fourier series |h(exp(iθ))|², where h is the minimum-phase polynomial whose
# reflection coefficients are functions of unconstrained latents.

"w tanh|w| / |w|, which lies inside the unit circle."
function compute_reflection_coefficient(re::T, im::T) where {T}
    square = re * re + im * im
    modulus = sqrt(square)
    scale = square < 1.0e-6 ? 1 + square * (square * (2 / 15) - 1 / 3) : tanh(modulus) / modulus
    return Complex{T}(re * scale, im * scale)
end

"Raise the polynomial in `h[1:j]` to degree `j`, with the reflection coefficient in `h[j+1]`."
@inline function raise_degree!(h::AbstractVector{<:Complex}, j::Int)
    k = h[j + 1]
    for i in 1:(j ÷ 2)
        a, b = h[i + 1], h[j - i + 1]
        h[i + 1], h[j - i + 1] = a + k * conj(b), b + k * conj(a)
    end
    return
end

"The minimum-phase polynomial h₀ = 1, h₁, … that has these reflection coefficients."
function build_minimum_phase_polynomial(reflections::Vector{Complex{T}}) where {T}
    h = pushfirst!(copy(reflections), Complex{T}(one(T), zero(T)))
    foreach(j -> raise_degree!(h, j), eachindex(reflections))
    return h
end

"Σ hⱼ₊ₘ conj(hⱼ), for the lag `m`."
@inline function compute_lagged_product(h::Vector{<:Complex}, m::Int)
    total = h[1 + m] * conj(h[1])
    for j in 2:(length(h) - m)
        total += h[j + m] * conj(h[j])
    end
    return total
end

"I₁, I₂, … of |h|² / Σ|hⱼ|²."
function compute_normalized_autocorrelation(h::Vector{Complex{T}}) where {T}
    scale = inv(real(compute_lagged_product(h, 0)))
    return Complex{T}[compute_lagged_product(h, m) * scale for m in 1:(length(h) - 1)]
end

"The rows c₁, s₁, c₂, … for the rows re₁, im₁, re₂, … of `latents`. One rule on the tape."
function compute_positive_series(latents::Matrix{T}) where {T}
    series, degree = similar(latents), size(latents, 1) ÷ 2
    h = fill(Complex{T}(one(T), zero(T)), degree + 1)
    for k in axes(latents, 2)
        for m in 1:degree
            h[m + 1] = compute_reflection_coefficient(latents[2m - 1, k], latents[2m, k])
            raise_degree!(h, m)
        end
        scale = 2 / real(compute_lagged_product(h, 0))
        for m in 1:degree
            product = compute_lagged_product(h, m)
            series[2m - 1, k], series[2m, k] = scale * real(product), -scale * imag(product)
        end
    end
    return series
end

function compute_positive_series(latents::Matrix{Tracked})
    values = map(primal, latents)
    series = compute_positive_series(values)
    return record_array_rule(series, find_tape(latents)) do bar
        add_adjoint!(latents, backpropagate_positive_series!(bar, values, series))
    end
end

"""
Overwrite `bar`, the adjoint of `series`, with that of `latents`. A complex adjoint is ∂/∂re + i
∂/∂im.
"""
function backpropagate_positive_series!(
        bar::Vector{Float64}, latents::Matrix{Float64}, series::Matrix{Float64}
    )
    degree = size(latents, 1) ÷ 2
    h, h_bar = ones(ComplexF64, degree + 1), Vector{ComplexF64}(undef, degree + 1)
    stages = Matrix{ComplexF64}(undef, degree + 1, degree)
    reflections = Vector{Complex{Dual{2}}}(undef, degree)
    for k in axes(latents, 2)
        for m in 1:degree
            reflections[m] = compute_reflection_coefficient(
                seed_duals((latents[2m - 1, k], latents[2m, k]))...
            )
            h[m + 1] = complex(reflections[m].re.value, reflections[m].im.value)
            copyto!(stages, (m - 1) * (degree + 1) + 1, h, 1, m + 1)
            raise_degree!(h, m)
        end
        start, scale = 2degree * (k - 1), 2 / real(compute_lagged_product(h, 0))
        fill!(h_bar, 0)
        norm_bar = 0.0
        for m in 1:degree
            c_bar, s_bar = bar[start + 2m - 1], bar[start + 2m]
            product_bar = scale * complex(c_bar, -s_bar)
            norm_bar -= scale * (c_bar * series[2m - 1, k] + s_bar * series[2m, k])
            for j in 1:(degree + 1 - m)
                h_bar[j + m] += product_bar * h[j]
                h_bar[j] += conj(product_bar) * h[j + m]
            end
        end
        for j in eachindex(h)
            h_bar[j] += norm_bar * h[j]
        end
        for m in degree:-1:1
            reflection_bar, (; re, im) = h_bar[m + 1], reflections[m]
            for i in 1:(m - 1)
                reflection_bar += h_bar[i + 1] * stages[m - i + 1, m]
            end
            # One step is self-adjoint in h₁ … hₘ₋₁.
            h_bar[m + 1] = stages[m + 1, m]
            raise_degree!(h_bar, m)
            bar[start + 2m - 1], bar[start + 2m] =
                real(reflection_bar) .* re.partials .+ imag(reflection_bar) .* im.partials
        end
    end
    return bar
end
