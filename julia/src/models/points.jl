"""
    PointSource(flux=1.0, dra=0.0, ddec=0.0)

An unresolved source.

# Arguments
$PLACEMENT_DOC
"""
@shape struct PointSource end

lower(::PointSource, ::Context{T}) where {T} = Leaf(Point(), T[])

"""
    Resolved(flux=1.0)

Flux that is fully resolved on every baseline. It only dilutes the other components.

# Arguments
- `flux=1.0`: the flux relative to other components, as a number or a spectrum.
"""
@node struct Resolved <: Component
    flux::Part = 1.0
end

compute_emission(resolved::Resolved, context::Context{T}) where {T} =
    Emission([Leaf(Background(), T[])], evaluate_flux(resolved, context))

add_displacement!(changes::Dict, ::String, ::Resolved, ::Float64, ::Float64) = changes

"""
    GaussianDisk(sigma, flux=1.0, dra=0.0, ddec=0.0)

A circular Gaussian.

# Arguments
- `sigma`: the standard deviation (mas), >= 0.
$PLACEMENT_DOC
"""
@shape struct GaussianDisk
    sigma
end

fault(disk::GaussianDisk) = negative_field(disk, :sigma)

lower(disk::GaussianDisk, ::Context{T}) where {T} =
    Leaf(Point(), T[]; blur = gaussian_blur(disk.sigma * FWHM_PER_SIGMA))

"""
    EllipticalGaussian(fwhm, ratio=1.0, pa=0.0, flux=1.0, dra=0.0, ddec=0.0)

An elliptical Gaussian.

# Arguments
- `fwhm`: the FWHM along `pa` (mas), >= 0.
- `ratio=1.0`: the FWHM across `pa` divided by `fwhm`, >= 0.
- `pa=0.0`: the position angle, East of North (degrees).
$PLACEMENT_DOC
"""
@shape struct EllipticalGaussian
    fwhm
    ratio = 1.0
    pa = 0.0
end

fault(gaussian::EllipticalGaussian) = negative_field(gaussian, :fwhm, :ratio)
get_rotation_fields(::EllipticalGaussian) = [:pa]

lower((; fwhm, ratio, pa)::EllipticalGaussian, ::Context{T}) where {T} =
    Leaf(Point(), T[]; blur = gaussian_blur(fwhm, compute_tilted_frame(pa, ratio)))

get_placement_roles(::PointSource) = (;)
get_placement_roles(::GaussianDisk) = (; sigma = :blur)
get_placement_roles(::EllipticalGaussian) = (fwhm = :blur, ratio = :blur, pa = :blur)
