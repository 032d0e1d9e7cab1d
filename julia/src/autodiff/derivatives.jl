"""
A number with derivatives, in forward mode (`Dual`) or reverse mode (`Tracked`).

Each subtype defines `apply_chain_rule(x, value, derivative)` and
`apply_chain_rule(x, y, value, partial_x, partial_y)`, which the rules in this file call.
"""
abstract type Differentiable <: Real end

const Constant = Union{AbstractFloat, Integer, Irrational, Rational}

@inline primal(x::Differentiable) = x.value

# The derivative of y = f(a).
for (f, derivative) in (
        (-) => :(-1.0),
        abs => :(copysign(1.0, a)),
        abs2 => :(2a),
        inv => :(-y * y),
        cbrt => :(y / 3a),
        exp => :y,
        expm1 => :(y + 1),
        log => :(1 / a),
        log1p => :(1 / (1 + a)),
        log10 => :(1 / (a * log(10))),
        sin => :(cos(a)),
        cos => :(-sin(a)),
        tan => :(1 + y * y),
        sind => :(deg2rad(cosd(a))),
        cosd => :(-deg2rad(sind(a))),
        sinc => :(cosc(a)),
        asin => :(1 / fast_sqrt(1 - a * a)),
        acos => :(-1 / fast_sqrt(1 - a * a)),
        atan => :(1 / (1 + a * a)),
        sinh => :(cosh(a)),
        cosh => :(sinh(a)),
        tanh => :(1 - y * y),
        asinh => :(1 / fast_sqrt(1 + a * a)),
        atanh => :(1 / (1 - a * a)),
        deg2rad => :(π / 180),
        rad2deg => :(180 / π),
        fast_exp => :y,
        fast_log => :(1 / a),
        fast_sqrt => :(0.5 / y),
        erfc => :(-2 / sqrt(π) * fast_exp(-a * a)),
    )
    @eval @inline function (::typeof($f))(x::Differentiable)
        a = x.value
        y = $f(a)
        return apply_chain_rule(x, y, $derivative)
    end
end

@inline Base.sqrt(x::Differentiable) = fast_sqrt(x)

# The offset keeps the derivatives of atan finite at the origin.
@inline squared_norm(a, b) = a^2 + b^2 + 1.0e-300

# The partial derivatives of y = f(a, b).
for (f, partial_a, partial_b) in (
        (+, 1.0, 1.0),
        (-, 1.0, -1.0),
        (*, :b, :a),
        (/, :(1 / b), :(-y * (1 / b))),
        (^, :(b == 0 ? 0.0 : b * a^(b - 1)), :(a > 0 ? y * log(a) : 0.0)),
        (hypot, :(y > 0 ? a / y : 0.0), :(y > 0 ? b / y : 0.0)),
        (atan, :(b / squared_norm(a, b)), :(-a / squared_norm(a, b))),
        (fast_atan, :(b / squared_norm(a, b)), :(-a / squared_norm(a, b))),
    )
    @eval @inline function (::typeof($f))(left::D, right::D) where {D <: Differentiable}
        a, b = left.value, right.value
        y = $f(a, b)
        return apply_chain_rule(left, right, y, $partial_a, $partial_b)
    end
    # One method per constant type avoids ambiguities with Base's integer and rational powers.
    for C in (AbstractFloat, Integer, Irrational, Rational)
        @eval @inline function (::typeof($f))(left::Differentiable, right::$C)
            a, b = left.value, Float64(right)
            y = $f(a, b)
            return apply_chain_rule(left, y, $partial_a)
        end
    end
    @eval @inline function (::typeof($f))(left::Constant, right::Differentiable)
        a, b = Float64(left), right.value
        y = $f(a, b)
        return apply_chain_rule(right, y, $partial_b)
    end
end

for (f, radians_per_unit) in (sincos2pi => 2π, sincos => 1.0, sincosd => π / 180)
    @eval @inline function (::typeof($f))(x::Differentiable)
        s, c = $f(x.value)
        return apply_chain_rule(x, s, $radians_per_unit * c),
            apply_chain_rule(x, c, -$radians_per_unit * s)
    end
end

for f in (:<, :<=, :(==), :isless)
    @eval @inline Base.$f(x::D, y::D) where {D <: Differentiable} = $f(x.value, y.value)
end
for f in (:isnan, :isfinite, :isinf, :signbit, :sign)
    @eval Base.$f(x::Differentiable) = $f(x.value)
end

@inline Base.literal_pow(::typeof(^), x::Differentiable, ::Val{n}) where {n} = apply_chain_rule(
    x, Base.literal_pow(^, x.value, Val(n)), n * Base.literal_pow(^, x.value, Val(n - 1))
)
@inline Base.max(x::D, y::D) where {D <: Differentiable} = ifelse(x < y, y, x)
@inline Base.min(x::D, y::D) where {D <: Differentiable} = ifelse(y < x, y, x)
Base.float(x::Differentiable) = x
Base.promote_rule(::Type{D}, ::Type{<:Constant}) where {D <: Differentiable} = D
