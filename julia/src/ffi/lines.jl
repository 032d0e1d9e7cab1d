# Entry points of line discs.

@api compute_velocity_field
@api compute_line_flux
