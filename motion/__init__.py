"""Human motion as arrays: skeletons, joint names, axes, units and time."""
