"""
The column c₁, s₁, c₂, … of Σ `amplitudes[m]` cos m(φ - `angles[m]`), with θ = φ - `origin`
(degrees).
"""
function compute_modulation_harmonics(amplitudes::Vector{T}, angles::Vector{T}, origin::T) where {T}
    harmonics = Matrix{T}(undef, 2length(amplitudes), 1)
    for m in eachindex(amplitudes)
        s, c = sincos2pi((angles[m] - origin) * (m / 360))
        harmonics[2m - 1], harmonics[2m] = amplitudes[m] * c, amplitudes[m] * s
    end
    return harmonics
end

function check_modulation(shape)
    order_count, angle_count = length(shape.az_amps), length(shape.az_pas)
    order_count == angle_count ||
        return "az_amps and az_pas must have the same length, got $order_count and $angle_count"
    return check_range("length(az_amps)", order_count, 0, MAX_DEGREE)
end

check_modulation_brightness(shape) = check_min_brightness(
    compute_min_brightness(compute_modulation_harmonics(shape.az_amps, shape.az_pas, shape.pa))
)

"""
    ModulatedGaussianRim(diam, fwhm, inc, pa, az_amps=(), az_pas=(), flux=1.0, dra=0.0, ddec=0.0)

A thin ring of brightness 1 + Σ az_amps[m] cos m(φ - az_pas[m]), blurred in its plane by a Gaussian
and then inclined.

# Arguments
- `diam`: the ring's diameter (mas), >= 0.
- `fwhm`: the FWHM of the blur (mas), >= 0.
- `inc`: the inclination (degrees); 0 is face-on.
- `pa`: the position angle of the major axis (degrees).
- `az_amps=()`, `az_pas=()`: the amplitude and the in-plane angle (degrees) of each order m.
$PLACEMENT_DOC
"""
@shape struct ModulatedGaussianRim
    diam
    fwhm
    inc
    pa
    az_amps::Vector = ()
    az_pas::Vector = ()
end

fault(rim::ModulatedGaussianRim) =
    @first_error(negative_field(rim, :diam, :fwhm), check_modulation(rim))

get_unphysical_reason(rim::ModulatedGaussianRim) = check_modulation_brightness(rim)

get_ring_projection(rim::ModulatedGaussianRim) = (one(rim.inc), sincos_degrees(rim.inc)[2])

get_placement_roles(::ModulatedGaussianRim) = (diam = :size, fwhm = :blur)

function lower(rim::ModulatedGaussianRim, context::Context)
    ring =
        build_thin_ring(rim.diam / 2, compute_modulation_harmonics(rim.az_amps, rim.az_pas, rim.pa))
    return build_ring_leaf(ring, build_inclined_view(rim.inc, rim.pa, rim.fwhm, context), context)
end
