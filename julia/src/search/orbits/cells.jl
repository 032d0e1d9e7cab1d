# The three elements that enter positions and velocities nonlinearly, and the orbit that they fix.

"""
The degrees of freedom of the prior on a common error scale, which makes a Gaussian likelihood a
Student's t. Positions have one such scale, and velocities another.
"""
const ERROR_SCALE_DOF = 4

"""
A box of orbits: `frequency` (1/day), the `phase` of periastron after time 0 (cycles), and `ecc`.
`spreads` is the standard deviation of each over the box, and is zero for a single orbit.
"""
struct OrbitCell
    frequency::Float64
    phase::Float64
    ecc::Float64
    spreads::NTuple{3, Float64}
end

"The position (`x`, `y`) in the orbital plane and its `radius`, in semimajor axes."
struct PlanePosition
    x::Float64
    y::Float64
    radius::Float64
end

"The position at `cycles` (from -1/2 to 1/2) after periastron."
function solve_plane_position(cycles::Float64, ecc::Float64)
    s, c = sincos2pi(solve_kepler_equation(2π * cycles, ecc) * (1 / 2π))
    return PlanePosition(c - ecc, sqrt(1 - ecc^2) * s, 1 - ecc * c)
end

const POSITION_TABLE_SIZE = (256, 128)
"`solve_plane_position` at the centres of a grid, for cells that are much larger than its steps."
const POSITION_TABLE = fill(PlanePosition(NaN, NaN, NaN), POSITION_TABLE_SIZE)
const POSITION_TABLE_LOCK = ReentrantLock()

"Fill `POSITION_TABLE` on first use."
function initialize_position_table!()
    rows, columns = POSITION_TABLE_SIZE
    @lock POSITION_TABLE_LOCK if isnan(POSITION_TABLE[end].x)
        for j in 1:columns, i in 1:rows
            POSITION_TABLE[i, j] = solve_plane_position((i - 0.5) / rows - 0.5, (j - 0.5) / columns)
        end
    end
    return
end

@inline function compute_plane_position(cell::OrbitCell, time::Float64)
    (; frequency, phase, ecc, spreads) = cell
    cycles, (rows, columns) = frequency * time - phase, POSITION_TABLE_SIZE
    cycles -= round(cycles)
    spreads[2] * rows > 1 && spreads[3] * columns > 1 || return solve_plane_position(cycles, ecc)
    row = min(trunc(Int, (cycles + 0.5) * rows) + 1, rows)
    return POSITION_TABLE[row, trunc(Int, ecc * columns) + 1]
end

"The variance of the mean anomaly at `time` over `cell` (rad²)."
compute_anomaly_variance((; spreads)::OrbitCell, time::Float64) =
    4π^2 * ((spreads[1] * time)^2 + spreads[2]^2)

"`radius`, but at least its typical value over a cell that contains a periastron passage."
@inline function soften_radius(radius::Float64, anomaly_variance::Float64)
    return radius^3 > anomaly_variance ? radius : cbrt(anomaly_variance)
end

"Draw the squared error scale, given the `chi2` of `dof` residuals."
draw_squared_scale(rng::Xoshiro, chi2::Float64, dof::Int) =
    (ERROR_SCALE_DOF + chi2) / sum(_ -> randn(rng)^2, 1:(ERROR_SCALE_DOF + dof))

estimate_squared_scale(chi2::Float64, dof::Int) = (ERROR_SCALE_DOF + chi2) / (ERROR_SCALE_DOF + dof)

compute_log_t_kernel(chi2::Float64, dof::Int) =
    -(ERROR_SCALE_DOF + dof) / 2 * log(1 + chi2 / ERROR_SCALE_DOF)
