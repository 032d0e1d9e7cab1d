# The latents z of a process g = σ L z are efficient coordinates only where the data are
# uninformative. Where the data fix g, z must follow σ and ℓ along a thin curved ridge. This map
# centres the measured directions, which become values of g, and leaves the others as latents.
#
# Let Aᵀg be what the data measure, in standard deviations, and B = σ LᵀA, which is B₀ at the
# reference hyperparameters. Then
#
#     z = z̃ + B (I + BᵀB)⁻¹ (B₀ - B)ᵀ z̃,  whose Jacobian is det(I + B₀ᵀB) / det(I + BᵀB).

"`design_matrix` is A, in column-major order, and `reference` is B₀."
struct LatentReparameterization
    curve::ProcessCurve
    design_matrix::Vector{Dual{1}}
    reference::Matrix{Float64}
end

function LatentReparameterization(fields::Dict{String, Any}, priors::Vector{Prior})
    A, reference = fields["measured"]::Matrix{Float64}, fields["reference"]::Matrix{Float64}
    return LatentReparameterization(ProcessCurve(fields, priors), Dual{1}.(vec(A)), reference)
end

"Return the inverse of I + AᵀB and its log determinant, which is NaN if the determinant is <= 0."
function invert_gram(A::Matrix{Float64}, B::Matrix{Float64})
    gram = BLAS.gemm!('T', 'N', 1.0, A, B, 1.0, Matrix(1.0I, size(A, 2), size(A, 2)))
    factor = lu!(gram; check = false)
    log_determinant, determinant_sign = logabsdet(factor)
    return determinant_sign > 0 ? (inv(factor), log_determinant) : (gram, NaN)
end

"The intermediate values of a `LatentReparameterization` that its reverse pass needs."
struct LatentCache
    response::Matrix{Float64}             # B
    response_derivative::Matrix{Float64}  # with respect to the coordinate of `ell`
    curve_factor::CurveFactor
    gram_inverse::Matrix{Float64}         # (I + BᵀB)⁻¹
    cross_inverse::Matrix{Float64}        # (I + B₀ᵀB)⁻¹
    shift::Vector{Float64}                # (I + BᵀB)⁻¹ (B₀ - B)ᵀ z̃
    z::Vector{Float64}
    log_jacobian::Float64
end

"Map z̃ to z within `x`, or z to z̃ if `inverse`. The result is NaN where the map is undefined."
function reparameterize!(x::Vector{Float64}, map::LatentReparameterization, inverse::Bool)
    (; curve, reference) = map
    curve_factor = CurveFactor(curve, x)
    is_valid = isfinite(curve_factor.amplitude)
    amplitude = is_valid ? curve_factor.amplitude : 0.0
    duals = multiply_factor_transpose!(copy(map.design_matrix), curve_factor.factor, identity)
    response, derivative = similar(reference), similar(reference)
    for (k, (; value, partials)) in enumerate(duals)
        response[k], derivative[k] = amplitude * value, amplitude * partials[1]
    end
    gram_inverse, gram_log_determinant = invert_gram(response, response)
    cross_inverse, cross_log_determinant = invert_gram(reference, response)
    z, log_jacobian = x[curve.latents], cross_log_determinant - gram_log_determinant
    difference = BLAS.gemv!('T', -1.0, response, z, 1.0, reference' * z)
    shift = (inverse ? cross_inverse : gram_inverse) * difference
    BLAS.gemv!('N', inverse ? -1.0 : 1.0, response, shift, 1.0, z)
    is_valid && isfinite(log_jacobian) || fill!(z, NaN)
    x[curve.latents] = z
    return LatentCache(
        response, derivative, curve_factor, gram_inverse, cross_inverse, shift, z, log_jacobian
    )
end

function backpropagate_map!(
        gradient::Vector{Float64}, (; curve, reference)::LatentReparameterization,
        cache::LatentCache
    )
    (; response, gram_inverse) = cache
    z_bar = gradient[curve.latents]
    shift_bar = gram_inverse * (response' * z_bar)
    BLAS.gemv!('N', -1.0, response, shift_bar, 1.0, z_bar)
    response_bar = reference * cache.cross_inverse'
    BLAS.gemm!('N', 'N', -2.0, response, gram_inverse, 1.0, response_bar)
    BLAS.ger!(1.0, z_bar, cache.shift, BLAS.ger!(-1.0, cache.z, shift_bar, response_bar))
    gradient[curve.latents] = BLAS.gemv!('N', 1.0, reference, shift_bar, 1.0, z_bar)
    backpropagate_hyperparameters!(
        gradient, cache.curve_factor,
        dot_simd(response_bar, response), dot_simd(response_bar, cache.response_derivative)
    )
    return cache.log_jacobian
end
