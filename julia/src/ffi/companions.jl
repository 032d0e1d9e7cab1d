# The companion search, which is in search/companions/.

@api build_companion_scan
@api fit_companion_fluxes
@api compute_injected_fluxes
@api run_null_searches
