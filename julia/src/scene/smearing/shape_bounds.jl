# The smearing of the kernels of crescents and blurs.

get_support_radius(::GradientDisks, ::Vector) = 1 / 2π

"`bound_structure` for a `leaf` with a `BlurredKernel`: its source's bound plus that of the blur."
function bound_blurred_structure(
        leaf::Leaf, max_frequency::Float64, max_spread::Float64, max_h::Float64, arena::BufferArena
    )
    source = bound_structure(unwrap_blur(leaf), max_frequency, max_spread, max_h, arena)
    fwhm = primal(get_blur_parameters(leaf.coefficients)[2])
    sigma = fwhm / FWHM_PER_SIGMA * compute_singular_values(primal.(leaf.frame))[1]
    # The Gaussian's bound also holds for the Lorentzian, which varies more slowly.
    blur_phase = min(3π * max_spread * sigma, 4max_h)
    return LeafStructure(
        source.phase + blur_phase, 1.0, source.linear_bound + blur_phase, source.offset_phase
    )
end

"`average_basis_weights!` for `leaves` that share a `BlurredKernel`: that of its source."
function average_blurred_weights!(
        leaves::AbstractVector{Leaf{T}}, @nospecialize(arguments...)
    ) where {T}
    sources, old_coefficients = [unwrap_blur(leaves[1])], leaves[1].coefficients
    rule = average_basis_weights!(view(sources, 1:1), arguments...)::ChannelRule
    blur_coefficients = last(old_coefficients, BLUR_COEFFICIENT_COUNT)
    coefficients, weight = vcat(sources[1].coefficients, blur_coefficients), sources[1].weight
    map!(leaves, leaves) do (; kernel, frame, blur, offset, epoch)
        Leaf(kernel, coefficients; frame, blur, offset, weight, epoch)
    end
    kernels = Kernel[BlurredKernel(kernel) for kernel in rule.kernels]
    return ChannelRule(
        rule.nodes, rule.moment_count, rule.channel_count, rule.flat_weights, kernels
    )
end
