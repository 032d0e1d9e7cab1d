# The Kaiser-Bessel window that interpolates a table of visibilities. If the pixels are first
# divided by its transform, the only error is aliasing.

const WINDOW_WIDTH = 8  # nodes
const HALF_WINDOW = WINDOW_WIDTH ÷ 2

# The weights of the first four nodes, as polynomials in the offset from the centre of the cell.
# The last four mirror them, so each is stored as its even and odd parts.
const WindowPieces = NTuple{HALF_WINDOW, NTuple{2, NTuple{5, Float64}}}

mutable struct Window  # mutable, so that tables reference it instead of copying it
    const oversampling::Float64  # nodes per reciprocal field of view
    const beta::Float64
    const values::WindowPieces
    const partials::WindowPieces
end

function evaluate_kaiser_bessel(distance::BigFloat, beta::Float64)
    square, term, total = beta^2 * (1 - (distance / HALF_WINDOW)^2) / 4, big(1.0), big(1.0)
    for k in 1:60
        term *= square / k^2
        total += term
    end
    return total * exp(-beta)
end

function Window(oversampling::Float64)
    beta = 0.98π * WINDOW_WIDTH * (1 - 1 / 2oversampling)
    values = ntuple(HALF_WINDOW) do k
        distance = k - (WINDOW_WIDTH + 1) / 2
        polynomial = fit_polynomial(t -> evaluate_kaiser_bessel(distance - t, beta), -0.5, 0.5, 10)
        (polynomial[1:2:end], polynomial[2:2:end])
    end
    partials = map(values) do (even, odd)
        (odd .* (1, 3, 5, 7, 9), (Base.tail(even) .* (2, 4, 6, 8)..., 0.0))
    end
    return Window(oversampling, beta, values, partials)
end

const COARSE_WINDOW, FINE_WINDOW = Window(2.0), Window(2.75)

"The eight nodes' `pieces` at the offset `t`; the last four are multiplied by `mirror_sign`."
@inline function evaluate_window(pieces::WindowPieces, t, mirror_sign)
    parts = map(pieces) do (even, odd)
        @inline
        (evalpoly(t * t, even), t * evalpoly(t * t, odd))
    end
    return (
        map(p -> p[1] + p[2], parts)..., reverse(map(p -> mirror_sign * (p[1] - p[2]), parts))...,
    )
end

"The reciprocal of the window's transform, at `x` cycles per node."
@inline function compute_window_correction((; beta)::Window, x::Float64)
    root = fast_sqrt(beta^2 - (π * WINDOW_WIDTH * x)^2)
    return root / HALF_WINDOW * fast_exp(beta - root)
end
