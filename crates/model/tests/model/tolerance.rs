//! Every tolerance of these tests. Gradients are held to that of `check_gradient`, `1e-5`.

/// A function of numbers against mpmath, relative to the value.
pub const FUNCTION: f64 = 1e-13;
/// Arrays and log densities against SciPy, relative to the value plus 1.
pub const REFERENCE: f64 = 1e-11;
/// Two ways to compute one thing, such as two SIMD levels, relative to the terms' size.
pub const ROUNDING: f64 = 1e-10;
/// A log density at an extreme argument, relative to the value.
pub const EXTREME: f64 = 1e-13;
/// The logarithm of an incomplete gamma or beta function whose shapes are near `1e9`.
pub const HUGE_SHAPE: f64 = 2e-5;
/// Sums of squares whose data are near `1e9`, where each residual has lost nine digits.
pub const FAR_DATA: f64 = 1e-5;
/// A log Jacobian against that of central differences.
pub const JACOBIAN: f64 = 1e-6;
/// The integral of a density, some of which jump, against 1.
pub const INTEGRAL: f64 = 1e-3;

/// Right draws put the empirical distribution function of `n` of them further than
/// `DISTRIBUTION / √n` from the true one with chance under `2·exp(-2·3²) = 3e-8` (Dvoretzky, Kiefer,
/// Wolfowitz and Massart), so under `1e-5` over all cases.
pub const DISTRIBUTION: f64 = 3.0;
/// A mean is this many standard errors out with chance `6e-7`, so about `1e-4` over all cases.
pub const STANDARD_ERRORS: f64 = 5.0;

/// Units in the last place between the lanes' functions and `std`'s, which are within 1 themselves.
pub const ULPS_EXP: f64 = 2.0;
pub const ULPS_LN: f64 = 4.5;
/// Likewise for the functions made of those.
pub const ULPS_COMPOSED: f64 = 8.0;

/// A random graph against its naive evaluation, relative to the terms' size. Its operations may
/// cancel and then amplify each other's rounding.
pub const RANDOM_GRAPH: f64 = 1e-8;
