//! Simulation-based calibration of three engines on one model: three normal values of unknown
//! mean `mu` and precision `tau`. NUTS and the two-block Gibbs sampler are calibrated; the
//! mean-field approximation is too narrow.

use tercet::plot::{Figure, Panel};
use tercet::prelude::*;
use tercet::rand::RngExt;
use tercet::rand_distr::{Exp1, StandardNormal};
use tercet::validate::{Calibration, Generative};

const COUNT: usize = 3;
type Data = [f64; COUNT];

/// `tau ~ Gamma(1, 1)`, `mu ~ Normal(0, variance 1/tau)` and `y ~ Normal(mu, variance 1/tau)`.
/// The field gives the posterior in the form that an engine takes.
struct ThreeValues<T>(fn(&Data) -> Result<T, Error>);

impl<T: Sync> Generative for ThreeValues<T> {
    type Data = Data;
    type Target = T;

    fn names(&self) -> Vec<String> {
        vec!["tau".into(), "mu".into()]
    }

    fn simulate(&self, rng: &mut Stream) -> Result<(Vec<f64>, Data), Error> {
        let tau: f64 = rng.sample(Exp1);
        let mut noise = || rng.sample::<f64, _>(StandardNormal) / tau.sqrt();
        let mu = noise();
        Ok((vec![tau, mu], std::array::from_fn(|_| mu + noise())))
    }

    fn posterior(&self, data: &Data) -> Result<T, Error> {
        self.0(data)
    }

    fn log_likelihood(&self, data: &Data, values: &[f64]) -> Result<f64, Error> {
        let (tau, mu) = (values[0], values[1]);
        Ok(data.iter().map(|y| 0.5 * (tau.ln() - tau * (y - mu).powi(2))).sum())
    }
}

fn built(data: &Data) -> Result<Model, Error> {
    let m = Model::builder();
    let tau = m.param("tau", Gamma::with_rate(1.0, 1.0));
    let mu = m.param("mu", Normal::with_precision(0.0, tau));
    m.observe("y", Normal::with_precision(mu, tau), *data);
    Ok(m.build()?)
}

/// The posterior of `mu·√tau` and `ln tau`, which has no funnel.
#[derive(Clone)]
struct Density(Data);

impl LogDensity for Density {
    fn dim(&self) -> usize {
        2
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        let (standard, ln_tau, root) = (position[0], position[1], (0.5 * position[1]).exp());
        // The 1 is the Jacobian of the logarithm.
        let power = COUNT as f64 / 2.0 + 1.0;
        let mut log_density = power * ln_tau - root * root - 0.5 * standard * standard;
        gradient.copy_from_slice(&[-standard, power - root * root]);
        for y in self.0 {
            let residual = y * root - standard;
            log_density -= 0.5 * residual * residual;
            gradient[0] += residual;
            gradient[1] -= 0.5 * residual * y * root;
        }
        Ok(log_density)
    }

    fn names(&self) -> Vec<String> {
        vec!["tau".into(), "mu".into()]
    }

    fn constrain(&mut self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        values.copy_from_slice(&[position[1].exp(), position[0] * (-0.5 * position[1]).exp()]);
        Ok(())
    }
}

fn calibrate<T: Sync>(
    name: &str,
    engine: impl Engine<T> + Sync,
    model: ThreeValues<T>,
) -> Result<Vec<Panel>, Error> {
    let ranks = Calibration::default().replications(2_000).test(&Run::new(engine), &model)?;
    println!("{name}\n{ranks}\n");
    ranks
        .names()
        .iter()
        .map(|quantity| ranks.panel(quantity, &format!("{name}: {quantity}")))
        .collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rows = [
        calibrate("NUTS", Nuts::default(), ThreeValues(|data| Ok(Density(*data))))?,
        calibrate("Gibbs", Gibbs::default(), ThreeValues(built))?,
        calibrate("Mean-field", Cavi::default().check_draws(100), ThreeValues(built))?,
    ];
    Figure::new(3, rows.concat())
        .title("Ranks of the truth in 2,000 simulated fits: high then low means too narrow")
        .panel_size(340, 240)
        .share_y()
        .save("figures/calibration.svg")?;
    println!("wrote figures/calibration.svg");
    Ok(())
}
