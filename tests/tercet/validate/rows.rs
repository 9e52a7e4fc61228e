//! Bivariate normal rows of unknown mean and precision, simulated without the library.

use rand::RngExt;
use tercet::prelude::*;
use tercet::validate::{Joint, Kernel};

use crate::scripted::normal;

pub type Vector = [f64; 2];
pub type Matrix = [Vector; 2];

pub const COUNT: usize = 3;
pub const PRIOR_MEAN: Vector = [1.0, -2.0];
/// The precision of the mean's prior.
pub const PRIOR_PRECISION: Matrix = [[0.8, 0.3], [0.3, 1.5]];
pub const DEGREES: usize = 4;
/// The inverse of the Wishart prior's scale.
pub const RATE: Matrix = [[2.0, -0.9], [-0.9, 3.0]];
pub const GAMMA_SHAPE: f64 = 2.5;
pub const GAMMA_RATE: f64 = 1.5;

/// The prior of the rows' precision.
#[derive(Clone, Copy)]
pub enum Prior {
    /// Fixed at [`RATE`].
    Fixed,
    /// A multiple of the identity.
    Gamma,
    Wishart,
    /// Wishart, and the mean's prior is worth this many rows.
    NormalWishart(f64),
}

#[derive(Clone)]
pub struct World {
    pub mean: Vector,
    pub precision: Matrix,
    pub rows: [Vector; COUNT],
}

impl World {
    /// The sum of the outer products of the rows' deviations from the mean.
    pub fn scatter(&self) -> Matrix {
        let deviations = self.rows.map(|row| [row[0] - self.mean[0], row[1] - self.mean[1]]);
        matrix(|i, j| deviations.iter().map(|row| row[i] * row[j]).sum())
    }
}

pub fn matrix(entry: impl Fn(usize, usize) -> f64) -> Matrix {
    [[entry(0, 0), entry(0, 1)], [entry(1, 0), entry(1, 1)]]
}

pub fn draw_normal(mean: Vector, [[a, b], [_, d]]: Matrix, rng: &mut Stream) -> Vector {
    let second = normal(rng) / (d - b * b / a).sqrt();
    [mean[0] + normal(rng) / a.sqrt() - b / a * second, mean[1] + second]
}

/// By its definition, as a sum of outer products.
pub fn draw_wishart(degrees: usize, rate: Matrix, rng: &mut Stream) -> Matrix {
    (0..degrees).fold([[0.0; 2]; 2], |sum, _| {
        let row = draw_normal([0.0; 2], rate, rng);
        matrix(|i, j| sum[i][j] + row[i] * row[j])
    })
}

pub fn draw_gamma(shape: f64, scale: f64, rng: &mut Stream) -> Matrix {
    let tau = rng.sample(rand_distr::Gamma::new(shape, scale).unwrap());
    [[tau, 0.0], [0.0, tau]]
}

/// The model under a prior, with a sweep to test.
pub struct Rows<F>(pub Prior, pub F);

impl<F: Fn(&mut World, &mut Stream) + Sync> Kernel for Rows<F> {
    type State = World;

    fn names(&self) -> Vec<String> {
        ["mu1", "mu2", "P11", "P12", "P22", "y1", "y2", "log likelihood"].map(String::from).to_vec()
    }

    fn measure(&self, world: &World, values: &mut [f64]) {
        let (World { mean, precision: [[a, b], [_, d]], rows }, scatter) = (world, world.scatter());
        let squares = a * scatter[0][0] + 2.0 * b * scatter[0][1] + d * scatter[1][1];
        let log_likelihood = 0.5 * (COUNT as f64 * (a * d - b * b).ln() - squares);
        values.copy_from_slice(&[
            mean[0],
            mean[1],
            *a,
            *b,
            *d,
            rows[0][0],
            rows[0][1],
            log_likelihood,
        ]);
    }

    fn exact(&self, rng: &mut Stream) -> Result<World, Error> {
        let precision = match self.0 {
            Prior::Fixed => RATE,
            Prior::Gamma => draw_gamma(GAMMA_SHAPE, 1.0 / GAMMA_RATE, rng),
            Prior::Wishart | Prior::NormalWishart(_) => draw_wishart(DEGREES, RATE, rng),
        };
        let of_mean = match self.0 {
            Prior::NormalWishart(weight) => matrix(|i, j| weight * precision[i][j]),
            _ => PRIOR_PRECISION,
        };
        let mut world = World {
            mean: draw_normal(PRIOR_MEAN, of_mean, rng),
            precision,
            rows: [[0.0; 2]; COUNT],
        };
        self.redraw_data(&mut world, rng)?;
        Ok(world)
    }

    fn step(&self, worlds: &mut [World], rng: &mut Stream) -> Result<(), Error> {
        worlds.iter_mut().for_each(|world| self.1(world, rng));
        Ok(())
    }
}

impl<F: Fn(&mut World, &mut Stream) + Sync> Joint for Rows<F> {
    fn redraw_data(&self, world: &mut World, rng: &mut Stream) -> Result<(), Error> {
        world.rows = std::array::from_fn(|_| draw_normal(world.mean, world.precision, rng));
        Ok(())
    }
}

/// The mean's full conditional, written out.
pub fn draw_mean(world: &World, rng: &mut Stream) -> Vector {
    let precision = matrix(|i, j| PRIOR_PRECISION[i][j] + COUNT as f64 * world.precision[i][j]);
    let total = [0, 1].map(|j| world.rows.iter().map(|row| row[j]).sum::<f64>());
    let term = |i: usize, j: usize| {
        PRIOR_PRECISION[i][j] * PRIOR_MEAN[j] + world.precision[i][j] * total[j]
    };
    let ([[a, b], [_, d]], [u, v]) = (precision, [0, 1].map(|i| term(i, 0) + term(i, 1)));
    draw_normal([d * u - b * v, a * v - b * u].map(|value| value / (a * d - b * b)), precision, rng)
}

/// The Wishart full conditional, written out, if `degrees` is the prior's plus the rows.
pub fn draw_precision(world: &World, degrees: usize, rng: &mut Stream) -> Matrix {
    let scatter = world.scatter();
    draw_wishart(degrees, matrix(|i, j| RATE[i][j] + scatter[i][j]), rng)
}

pub fn sweep(world: &mut World, rng: &mut Stream) {
    world.precision = draw_precision(world, DEGREES + COUNT, rng);
    world.mean = draw_mean(world, rng);
}
