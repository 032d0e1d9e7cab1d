"Multiply two complex numbers, each a (re, im) tuple."
@inline multiply_complex((a, b), (c, d)) = (muladd(a, c, -b * d), muladd(a, d, b * c))
