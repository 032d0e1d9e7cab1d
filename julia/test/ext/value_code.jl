# ForwardDiff's duals propagate through the primal code alone, which checks every adjoint
# independently. Python's test_forwarddiff.py calls this module for each scene of the shared list.

module ValueCode

using ForwardDiff: Dual, partials
using Virgil

"Return the derivatives along the columns of `directions`, from the adjoint and from duals."
function compute_directional_derivatives(likelihood::Likelihood, x, directions)
    # The extension's method for duals would use the adjoint.
    run_primal(duals) =
        invoke(Virgil.compute_log_likelihood, Tuple{Likelihood, Vector}, likelihood, duals)
    # One partial at a time compiles fastest.
    derivatives = Float64[partials(run_primal(Dual.(x, dx)), 1) for dx in eachcol(directions)]
    return directions' * Virgil.value_and_gradient(likelihood, x)[2], derivatives
end

"Return the derivative of a uniform disc's visibility with respect to its diameter."
compute_diameter_derivative(u, wavel) =
    partials(real(model(UniformDisk(Dual(1.0, 1.0)), u, 0.0, wavel)), 1)

end
